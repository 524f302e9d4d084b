"""Builds the CUDA image and the baseline on one engine, from a copy of the recipes."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from bakeproof.host.build import debian_base
from bakeproof.host.build.bake_run import run_bake
from bakeproof.host.diff.layers import Layer, image_layers
from bakeproof.host.docker import engine
from bakeproof.host.docker.client import Docker
from bakeproof.host.tools import network
from bakeproof.host.tools.state import progress

REPOSITORY = Path(__file__).resolve().parents[1]
IMAGE = "bakeproof-bench/vllm"
_LIST_PACKAGES = "dpkg-query --show && ls -d /opt/venv/lib/*/site-packages/*.dist-info"
# Older releases of buildx take `--set TARGET.no-cache-filter`, and do nothing with it.
_BAKE_OVERRIDE = """
variable "UNCACHED_STAGES" { default = "" }
variable "OURS" { default = "" }

target "_cuda" {
  no-cache-filter = compact(split(",", UNCACHED_STAGES))
}

target "baseline" {
  inherits   = ["_base"]
  dockerfile = "dockerfiles/baseline/Dockerfile"
  contexts   = OURS == "" ? {} : { ours = "docker-image://${OURS}" }
  target     = OURS == "" ? "packages" : ""
  output     = ["type=docker"]
}
"""


class Bench:
    def __init__(self, docker: Docker) -> None:
        self.docker = docker
        self.tags: list[str] = []
        self.variables = {
            **network.bake_variables(docker),
            "DEBIAN_IMAGE": debian_base.ensure(docker),
            "DEVICES": "h100",
        }

    def bake(self, target: str, tag: str, *options: str, **variables: str) -> float:
        progress(f"building {tag}")
        self.tags.append(f"{IMAGE}:{tag}")
        access = ["--allow=network.host", "--allow=fs.read=*"]
        args = [*access, *options, f"--set={target}.tags={IMAGE}:{tag}", target]
        os.sync()  # No build pays for the writes of the one before it.
        start = time.monotonic()
        run_bake(self.docker, args, {**self.variables, **variables})
        seconds = time.monotonic() - start
        progress(f"{tag} took {seconds:.0f} s")
        return seconds

    def bake_both(self, **variables: str) -> None:
        """As `ours` and `baseline`, with the same packages and the same modules of FlashInfer."""
        self.bake("cuda", "ours", **variables)
        self.bake("baseline", "baseline", OURS=f"{IMAGE}:ours")
        listed = (set(self.shell(tag, _LIST_PACKAGES).split("\n")) for tag in ("ours", "baseline"))
        if differing := set.symmetric_difference(*listed):
            sys.exit("\n".join(["Only one of the two images has:", *sorted(differing)]))

    def shell(self, tag: str, line: str) -> str:
        command = ["run", "--rm", "--network=none", "--pull=never", "--entrypoint=sh"]
        return self.docker.run(*command, f"{IMAGE}:{tag}", "-c", line).stdout

    def layers(self, tag: str) -> tuple[Layer, ...]:
        return image_layers(self.docker, f"{IMAGE}:{tag}")


def bakeproof(*args: str) -> None:
    subprocess.run([sys.executable, "-m", "bakeproof", *args], stdout=sys.stderr, check=True)


@contextlib.contextmanager
def new_bench() -> Iterator[Bench]:
    """The copy is the working folder meanwhile, and the images are removed at the end."""
    bench, home = Bench(engine.connect()), Path.cwd()
    with tempfile.TemporaryDirectory(prefix="bakeproof-bench-") as copy:
        bakeproof("init", copy)
        shutil.copytree(REPOSITORY / "benchmarks/baseline", Path(copy, "dockerfiles/baseline"))
        Path(copy, "docker-bake.override.hcl").write_text(_BAKE_OVERRIDE)
        os.chdir(copy)
        try:
            yield bench
        finally:
            os.chdir(home)
            bench.docker.run("image", "rm", *bench.tags, check=False)
