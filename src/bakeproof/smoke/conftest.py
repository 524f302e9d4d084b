"""Runs every check once for each image named with --image."""

from collections.abc import Iterator

import pytest

from bakeproof.core.errors import EXIT_COULD_NOT_RUN, BakeproofError
from bakeproof.host.docker import engine
from bakeproof.smoke.container import Container, started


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
