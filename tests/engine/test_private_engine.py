"""A second private engine, with a home of its own, from start to stop."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from bakeproof.host.tools import apt, state
from support.cli import bakeproof

pytestmark = pytest.mark.skipif(
    apt.mirror() is None or os.geteuid() != 0, reason="needs root on Debian"
)


def test_it_starts_recovers_from_a_kill_and_stops(tmp_path):
    (state.home() / "tools").mkdir(parents=True, exist_ok=True)
    (tmp_path / "tools").symlink_to(state.home() / "tools")
    env = {"BAKEPROOF_HOME": str(tmp_path)}

    def run_folder_of_a_working_engine():
        exports = bakeproof("engine", "env", env=env)
        assert exports.returncode == 0, exports.stderr
        script = exports.stdout + 'docker info --format "{{.DockerRootDir}}"; echo "$DOCKER_HOST"'
        shell = subprocess.run(["sh", "-ec", script], capture_output=True, text=True, check=True)
        data, address = shell.stdout.splitlines()
        assert Path(data) == tmp_path / "engine"
        return Path(address.removeprefix("unix://")).parent

    try:
        run = run_folder_of_a_working_engine()
        killed = (run / "docker.pid").read_text()
        os.kill(int(killed), signal.SIGKILL)
        time.sleep(0.5)
        assert (run_folder_of_a_working_engine() / "docker.pid").read_text() != killed
        assert bakeproof("engine", "prune", "--all", env=env).returncode == 0
    finally:
        assert bakeproof("engine", "down", env=env).returncode == 0
    assert not run.exists()
    assert str(tmp_path) not in Path("/proc/mounts").read_text()
