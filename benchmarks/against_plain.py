"""Builds the CUDA stack the plain way and bakeproof's way on one engine, and prints the ratios.

It works on a copy of the recipes, needs about 45 GB, and removes the images that it made.
"""

import argparse
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from figures import Figure, draw

from bakeproof.host import debian_base, engine, network
from bakeproof.host.bake_run import run_bake
from bakeproof.host.diff.layers import Layer, image_layers, pull_between
from bakeproof.host.docker import Docker
from bakeproof.host.state import progress
from bakeproof.text import human_size, table

REPOSITORY = Path(__file__).parents[1]
IMAGE = "bakeproof-bench/vllm"
OTHER_ROUTER = "0.1.16"
PLAIN_TARGET = """
target "plain" {
  inherits   = ["_base"]
  dockerfile = "dockerfiles/plain/Dockerfile"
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
        }

    def bake(self, target: str, tag: str, *options: str) -> float:
        progress(f"building {tag}")
        self.tags.append(f"{IMAGE}:{tag}")
        access = ["--allow=network.host", "--allow=fs.read=*"]
        args = [*access, *options, f"--set={target}.tags={IMAGE}:{tag}", target]
        start = time.monotonic()
        run_bake(self.docker, args, self.variables)
        return time.monotonic() - start

    def layers(self, tag: str) -> tuple[Layer, ...]:
        return image_layers(self.docker, f"{IMAGE}:{tag}")

    def start_seconds(self, tag: str) -> float:
        command = ["run", "--rm", "--network=none", "--pull=never", "--entrypoint=vllm"]
        command += ["--env=VLLM_TARGET_DEVICE=cpu", f"{IMAGE}:{tag}", "--version"]
        times = []
        for _ in range(3):
            start = time.monotonic()
            self.docker.run(*command)
            times.append(time.monotonic() - start)
        return statistics.median(times)

    def remove_images(self) -> None:
        self.docker.run("image", "rm", *self.tags, check=False)
        self.tags.clear()


def bakeproof(*args: str) -> None:
    subprocess.run([sys.executable, "-m", "bakeproof", *args], stdout=sys.stderr, check=True)


def edit(file: Path, pattern: str, replacement: str) -> str:
    """Changes the first match, and returns the text as it was."""
    before = file.read_text()
    after = re.sub(pattern, replacement, before, count=1, flags=re.MULTILINE)
    if after == before:
        sys.exit(f"{file} has no {pattern} to edit")
    file.write_text(after)
    return before


def measure(bench: Bench) -> Iterator[Figure]:
    plain_time = bench.bake("plain", "plain", "--no-cache")
    plain_size = sum(layer.size for layer in bench.layers("plain"))
    plain_start = bench.start_seconds("plain")
    bench.remove_images()

    cold = bench.bake("cuda", "cold", "--no-cache")
    ours = bench.layers("cold")
    size = sum(layer.size for layer in ours)
    start = bench.start_seconds("cold")
    yield Figure("Cold build", cold / plain_time, 2, "x", f"{cold:.0f} s, plain {plain_time:.0f} s")
    yield Figure(
        "Image size",
        size / plain_size,
        0.95,
        "x",
        f"{human_size(size)}, plain {human_size(plain_size)}",
    )
    yield Figure("Largest layer", max(layer.size for layer in ours) / 1e9, 2.5, " GB")
    yield Figure(
        "vllm --version", start / plain_start, 0.5, "x", f"{start:.1f} s, plain {plain_start:.1f} s"
    )
    yield Figure(
        "Rebuild, no change",
        statistics.median(bench.bake("cuda", "cold") for _ in range(3)),
        3,
        " s",
    )

    def to_pull(tag: str) -> int:
        # The larger of the two counts: Docker's classic store refetches all above a change.
        return pull_between(ours, bench.layers(tag)).restacked_bytes

    patch = next(Path("patches/vllm").glob("001_*.patch"))
    original = edit(patch, r"^(\+\s*# .*)$", r"\1 (edited)")
    seconds = bench.bake("cuda", "patch")
    yield Figure("Patch edit, time", seconds / plain_time, 0.4, "x", f"{seconds:.0f} s")
    yield Figure("Patch edit, new layers", to_pull("patch") / 1e6, 5, " MB")
    patch.write_text(original)

    bench.bake("cuda-next", "next")
    yield Figure(
        "vLLM bump, new layers", 100 * to_pull("next") / size, 35, "%", human_size(to_pull("next"))
    )

    edit(
        Path("dockerfiles/cuda/without-lmcache.txt"),
        r"^vllm-router==.*",
        f"vllm-router=={OTHER_ROUTER}",
    )
    bakeproof("lock", "cuda")
    bench.bake("cuda", "router")
    yield Figure(
        "Router bump, new layers",
        100 * to_pull("router") / size,
        2,
        "%",
        human_size(to_pull("router")),
    )
    shutil.copytree(REPOSITORY / "dockerfiles", "dockerfiles", dirs_exist_ok=True)
    bench.remove_images()

    bench.bake("cuda", "again", "--no-cache")
    pairs = zip(ours, bench.layers("again"), strict=True)
    same = [
        a.digest == b.digest
        for a, b in pairs
        if re.search(r"install\.(wheels|overlay)", a.created_by)
    ]
    yield Figure(
        "Second cold build, Python layers changed", same.count(False), 0, "", f"of {len(same)}"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", type=Path, metavar="FILE", help="also draw the figures as SVG")
    plot = parser.parse_args().plot
    bench = Bench(engine.connect())
    figures = []
    with tempfile.TemporaryDirectory(prefix="bakeproof-bench-") as copy:
        bakeproof("init", copy)
        shutil.copytree(REPOSITORY / "benchmarks/plain", Path(copy, "dockerfiles/plain"))
        Path(copy, "docker-bake.override.hcl").write_text(PLAIN_TARGET)
        home = Path.cwd()
        os.chdir(copy)
        try:
            for figure in measure(bench):
                progress("  ".join(figure.row))
                figures.append(figure)
        finally:
            os.chdir(home)
            bench.remove_images()
    print(table([("MEASURE", "RESULT", "AT MOST", "", ""), *(figure.row for figure in figures)]))
    if plot:
        plot.write_text(draw(figures))
    return 0 if all(figure.met for figure in figures) else 1


if __name__ == "__main__":
    sys.exit(main())
