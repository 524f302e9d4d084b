import pytest

from support.patches import Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
