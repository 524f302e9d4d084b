"""What an eager dry run of the CUDA image costs, against `vllm --version` in the same container."""

import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from figures import Figure

import bakeproof
from bakeproof.core.text import table
from bakeproof.dryrun import runner
from bakeproof.dryrun.plan import Plan

_CGROUP = Path("/sys/fs/cgroup")


def processor_seconds() -> float:
    """The whole container's, so that processes which are killed count too."""
    if (_CGROUP / "cpu.stat").exists():
        return int((_CGROUP / "cpu.stat").read_text().split()[1]) / 1e6
    return int((_CGROUP / "cpuacct/cpuacct.usage").read_text()) / 1e9


def peak_bytes() -> int:
    files = (_CGROUP / "memory.peak", _CGROUP / "memory/memory.max_usage_in_bytes")
    return int(next(file for file in files if file.exists()).read_text())


def cost_of(job: Callable[[], object]) -> tuple[float, float]:
    clock, processor = time.monotonic(), processor_seconds()
    job()
    return time.monotonic() - clock, processor_seconds() - processor


def version() -> None:
    env = {**os.environ, "VLLM_TARGET_DEVICE": "cpu"}
    subprocess.run(["vllm", "--version"], env=env, check=True, capture_output=True)


def dry_run() -> None:
    plan = Plan(
        sys.executable,
        shutil.which("vllm"),
        "",
        tuple(sys.path),
        "h100",
        "/run/standins",
        flags=("--enforce-eager",),
        build_kernels=False,
    )
    with tempfile.TemporaryDirectory() as folder:
        if not (outcome := runner.run(plan, Path(folder))).answered:
            sys.exit(f"the dry run failed: {outcome}")


def measure() -> list[Figure]:
    before, ours, after = cost_of(version), cost_of(dry_run), cost_of(version)
    figures = []
    for index, name in enumerate(("time", "processor time")):
        plain = (before[index] + after[index]) / 2
        detail = f"{ours[index]:.1f} s against {plain:.1f} s"
        figures.append(Figure(f"dry run's {name}", ours[index] / plain, 5, "x", detail))
    return [*figures, Figure("dry run's memory", peak_bytes() / 1e9, 4, " GB")]


def measure_in_image() -> list[Figure]:
    from bakeproof.host.build.named_images import images_named
    from bakeproof.host.docker import engine
    from bakeproof.host.tools.standins import compiled_standins

    mounts = {
        bakeproof.__path__[0]: "/run/lib/bakeproof",
        Path(__file__).resolve().parent: "/run/bench",
        compiled_standins(platform.machine()): "/run/standins",
    }
    options = [
        "--rm",
        "--pull=never",
        "--network=none",
        "--entrypoint=",
        "--env=PYTHONPATH=/run/lib",
    ]
    options += [f"--volume={source}:{target}:ro" for source, target in mounts.items()]
    docker, command = engine.connect(), ("python", f"/run/bench/{Path(__file__).name}", "--inside")
    result = docker.run("run", *options, images_named(docker, "cuda")[0], *command)
    return [Figure(**fields) for fields in json.loads(result.stdout)]


def main() -> int:
    if sys.argv[1:] == ["--inside"]:
        print(json.dumps([vars(figure) for figure in measure()]))
        return 0
    figures = measure_in_image()
    print(table([("figure", "value", "limit", "", ""), *(figure.row for figure in figures)]))
    return 0 if all(figure.met for figure in figures) else 1


if __name__ == "__main__":
    sys.exit(main())
