import subprocess
import sys

from support.dists import write_files


def test_another_projects_image_option_is_left_alone(tmp_path):
    files = {
        "conftest.py": "def pytest_addoption(parser): parser.addoption('--image')",
        "test_it.py": "def test_it(request): assert request.config.getoption('image') == 'theirs'",
    }
    write_files(tmp_path, files)
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "--image=theirs"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 0
