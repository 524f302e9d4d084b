import pytest

from support.ship_images import Images
from support.tiny_stack import build_tiny_base, custom_variables


@pytest.fixture(scope="module")
def images(docker, tmp_path_factory):
    made = Images(docker, tmp_path_factory.mktemp("images"))
    yield made
    made.clear()


@pytest.fixture(scope="module")
def tiny_base(docker, python_image):
    return build_tiny_base(docker, python_image)


@pytest.fixture
def custom(images, tmp_path_factory):
    """Gives the variables of a `custom` build, whose image is removed afterwards."""

    def variables(base, **recipe):
        found = custom_variables(tmp_path_factory.mktemp("custom"), base, **recipe)
        found["IMAGE"], _, found["CUSTOM_TAG"] = images.name().partition(":")
        return found

    return variables
