import pytest

from support.gate import derive_image


@pytest.fixture
def image(docker, python_image):
    """Makes small images from the Python one, and removes them afterwards."""
    made = []

    def make(files, *changes, base=python_image):
        made.append(derive_image(docker, base, files, *changes))
        return made[-1]

    yield make
    if made:
        docker.run("rmi", *reversed(made), check=False)


@pytest.fixture
def contract(tmp_path):
    def write(text):
        (tmp_path / "contract.toml").write_text(text)
        return f"--contract={tmp_path}/contract.toml"

    return write
