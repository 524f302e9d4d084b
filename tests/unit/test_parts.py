"""`make test-full` runs in parts."""

import re
import subprocess
import sys

from support.cli import REPOSITORY

SCRIPT = REPOSITORY / "scripts/run-parts"
EMULATED = "tests/emulated/test_real_images.py"


def test_every_file_of_long_tests_is_in_a_part():
    files = [
        one for name in ("full", "emulated") for one in REPOSITORY.glob(f"tests/{name}/test_*")
    ]
    named = {word for word in SCRIPT.read_text().split() if "/test_" in word}
    assert named == {str(file.relative_to(REPOSITORY)) for file in files}


def test_each_test_of_the_emulated_images_is_in_one_part():
    def collected(*options):
        command = [sys.executable, "-m", "pytest", "--collect-only", "--verbosity=-1", EMULATED]
        output = subprocess.check_output([*command, *options], cwd=REPOSITORY, text=True)
        return [line for line in output.splitlines() if "::" in line]

    filters = re.findall(rf"{EMULATED} -k '(.+)'", SCRIPT.read_text())
    assert sorted(test for one in filters for test in collected("-k", one)) == sorted(collected())


def test_an_unknown_part_is_refused_before_any_runs():
    result = subprocess.run([SCRIPT, "bench", "checks", "chekcs"], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (2, "")
    assert "chekcs" in result.stderr
