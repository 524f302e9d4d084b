"""Runs a benchmark's own file in a new container with the stand-ins, and measures from inside."""

import json
import platform
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import bakeproof
from bakeproof.dryrun.plan import Plan

if TYPE_CHECKING:
    from bakeproof.host.docker.client import Docker

INSIDE = "--inside"
_CGROUP = Path("/sys/fs/cgroup")
_STANDINS = "/run/standins"


def processor_seconds() -> float:
    """The whole container's, so that processes which are killed count too."""
    if (_CGROUP / "cpu.stat").exists():
        return int((_CGROUP / "cpu.stat").read_text().split()[1]) / 1e6
    return int((_CGROUP / "cpuacct/cpuacct.usage").read_text()) / 1e9


def peak_bytes() -> int:
    files = (_CGROUP / "memory.peak", _CGROUP / "memory/memory.max_usage_in_bytes")
    return int(next(file for file in files if file.exists()).read_text())


def h100_plan() -> Plan:
    return Plan(sys.executable, shutil.which("vllm"), "", tuple(sys.path), "h100", _STANDINS)


def run_inside(image: str, program: str, *arguments: str, docker: "Docker | None" = None) -> object:
    """What the program prints as JSON when it is given INSIDE and the arguments."""
    # The container has no `host` package's requirements.
    from bakeproof.host.docker import engine
    from bakeproof.host.tools.standins import compiled_standins

    mounts = {
        bakeproof.__path__[0]: "/run/lib/bakeproof",
        Path(__file__).resolve().parent: "/run/bench",
        compiled_standins(platform.machine()): _STANDINS,
    }
    options = ["--rm", "--pull=never", "--network=none", "--shm-size=2g", "--entrypoint="]
    options += ["--env=PYTHONPATH=/run/lib"]
    options += [f"--volume={source}:{target}:ro" for source, target in mounts.items()]
    command = ("python", f"/run/bench/{Path(program).name}", INSIDE, *arguments)
    return json.loads((docker or engine.connect()).run("run", *options, image, *command).stdout)
