"""`patch apply` beside other processes: a second run, and a signal."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from bakeproof.pyenv.record import file_digest
from support.cli import bakeproof
from support.patches import FILES, FIXED_CORE

CHANGES = {"demo/core.py": FIXED_CORE, "demo/new.py": "NEW = 1\n"}
# Sends itself the signal just after it has replaced the first of the two modules.
SIGNALLED = """
import os, signal, sys
from pathlib import Path
from bakeproof.cli.main import main

signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
replace = Path.replace
def replace_then_signal(path, target):
    replace(path, target)
    if target.name == "core.py":
        os.kill(os.getpid(), int(sys.argv[1]))
Path.replace = replace_then_signal
sys.exit(main(sys.argv[2:]))
"""


@pytest.fixture
def command(project):
    project.add("001_total.patch", CHANGES)
    return ["patch", "apply", f"--patches={project.patches}", f"--python={project.venv.python}"]


def test_runs_at_the_same_time_take_turns(project, command):
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: bakeproof(*command), range(3)))
    assert sorted(result.stderr for result in results) == [
        f"files changed: {n}\n" for n in (0, 0, 2)
    ]
    assert project.sources() == FILES | CHANGES


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_halfway_through_the_writes(project, command, number):
    result = subprocess.run([sys.executable, "-c", SIGNALLED, str(number.value), *command])
    assert result.returncode in (-number, 128 + number)
    # Only a kill can't be put off, and the next run finishes what it cut short.
    assert (project.sources() == FILES | CHANGES) == (number != signal.SIGKILL)
    project.applied()
    assert project.sources() == FILES | CHANGES
    assert "demo/new.py" in (project.info / "RECORD").read_text()
    assert file_digest(project.site / "demo/core.py") in (project.info / "RECORD").read_text()
