"""Runs every check once for each image named with --image."""

import json
from collections.abc import Iterator

import pytest

from bakeproof.core.errors import EXIT_COULD_NOT_RUN, BakeproofError
from bakeproof.host.docker import engine
from bakeproof.smoke.container import Container, started

# Read from the file, since importing torch takes seconds.
_TORCHS_BUILD = """
import importlib.util, json, runpy
torch = importlib.util.find_spec("torch")
found = runpy.run_path(torch.submodule_search_locations[0] + "/version.py") if torch else {}
print(json.dumps({name: value for name, value in found.items() if value and type(value) is str}))
"""


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    images = metafunc.config.getoption("--image", None)
    if not images:
        pytest.exit("name the image to check with --image IMAGE", EXIT_COULD_NOT_RUN)
    metafunc.parametrize("image", list(dict.fromkeys(images)), indirect=True, scope="session")


@pytest.fixture(scope="session")
def image(request: pytest.FixtureRequest) -> Iterator[Container]:
    try:
        docker = engine.connect()
        docker.require_image(request.param)
    except BakeproofError as error:
        pytest.exit(error.message, EXIT_COULD_NOT_RUN)
    with pytest.MonkeyPatch.context() as environment, started(docker, request.param) as container:
        # testinfra runs `docker` itself.
        for name, value in docker.settings.items():
            environment.setenv(name, value)
        yield container


@pytest.fixture(scope="session")
def torch_build(image: Container) -> dict[str, str]:
    """What torch/version.py sets, such as `cuda` or `hip`. Empty for an image with no torch."""
    return dict(json.loads(image.python(_TORCHS_BUILD)))
