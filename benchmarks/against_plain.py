"""Builds the CUDA stack the plain way and bakeproof's way on one engine, and prints the ratios.

It works on a copy of the recipes, needs about 50 GB and the private engine's tools, and
removes the images that it made.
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
from first_answer import first_answer, write_users_model
from pull_cost import STORES, pull_as_gzip, pull_as_zstd

from bakeproof.core.text import human_size, table
from bakeproof.host.build import debian_base
from bakeproof.host.build.bake_run import run_bake
from bakeproof.host.diff.layers import Layer, image_layers, pull_between
from bakeproof.host.docker import engine
from bakeproof.host.docker.client import Docker
from bakeproof.host.tools import network
from bakeproof.host.tools.state import progress

REPOSITORY = Path(__file__).parents[1]
IMAGE = "bakeproof-bench/vllm"
OTHER_ROUTER = "0.1.16"
_RUNS = 3
_PYTHON_LAYER = re.compile(r"install\.(wheels|overlay)")
_LIST_PACKAGES = "dpkg-query --show && ls -d /opt/venv/lib/*/site-packages/*.dist-info"
# Older releases of buildx take `--set TARGET.no-cache-filter`, and do nothing with it.
BAKE_OVERRIDE = """
variable "UNCACHED_STAGES" { default = "" }

target "_cuda" {
  no-cache-filter = compact(split(",", UNCACHED_STAGES))
}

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

    def bake_cold(self, tag: str) -> float:
        """With no kernels, which are timed apart."""
        return self.bake("cuda", tag, "--no-cache", DEVICES="none")

    def layers(self, tag: str) -> tuple[Layer, ...]:
        return image_layers(self.docker, f"{IMAGE}:{tag}")

    def start_seconds(self, tag: str) -> float:
        command = ["run", "--rm", "--network=none", "--pull=never", "--entrypoint=vllm"]
        command += ["--env=VLLM_TARGET_DEVICE=cpu", f"{IMAGE}:{tag}", "--version"]
        start = time.monotonic()
        self.docker.run(*command)
        return time.monotonic() - start

    def packages(self, tag: str) -> set[str]:
        command = ["run", "--rm", "--network=none", "--pull=never", "--entrypoint=sh"]
        listed = self.docker.run(*command, f"{IMAGE}:{tag}", "-c", _LIST_PACKAGES)
        return set(listed.stdout.splitlines())

    def to_pull(self, held: tuple[Layer, ...], tag: str) -> int:
        # The larger of the two counts: Docker's classic store refetches all above a change.
        return pull_between(held, self.layers(tag)).restacked_bytes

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
    """Both ways are built at the start and at the end, since a shared machine's speed drifts."""
    plain_times = [bench.bake("plain", "plain", "--no-cache")]
    cold_times = [bench.bake_cold("cold")]
    require_same_packages(bench)
    cold_layers = bench.layers("cold")
    kernels = bench.bake("cuda-base", "kernels", UNCACHED_STAGES="list-kernels,compile-kernels")
    yield Figure("Kernel layers", kernels, None, " s", os.environ.get("DEVICES", "every default"))
    bench.bake("cuda", "ours")
    ours = bench.layers("ours")
    yield from compare_images(bench, ours)
    yield from compare_first_answers(bench)
    yield from compare_pulls(bench)
    unchanged = statistics.median(bench.bake("cuda", "ours") for _ in range(_RUNS))
    yield Figure("Rebuild, no change", unchanged, 3, " s")
    patched = statistics.median(bake_with_edited_patch(bench, run) for run in range(_RUNS))
    yield Figure("Patch edit, new layers", bench.to_pull(ours, "patch0") / 1e6, 5, " MB")
    yield from measure_bumps(bench, ours)
    bench.remove_images()

    plain_times.append(bench.bake("plain", "plain", "--no-cache"))
    cold_times.append(bench.bake_cold("again"))
    plain, cold = statistics.mean(plain_times), statistics.mean(cold_times)
    yield Figure("Cold build", cold / plain, 2, "x", f"{cold:.0f} s, plain {plain:.0f} s")
    yield Figure("Patch edit, time", patched / plain, 0.4, "x", f"{patched:.0f} s")
    pairs = zip(cold_layers, bench.layers("again"), strict=True)
    same = [a.digest == b.digest for a, b in pairs if _PYTHON_LAYER.search(a.created_by)]
    yield Figure(
        "Second cold build, Python layers changed", same.count(False), 0, "", f"of {len(same)}"
    )


def require_same_packages(bench: Bench) -> None:
    if differing := bench.packages("plain") ^ bench.packages("cold"):
        sys.exit("\n".join(["Only one of the two images has:", *sorted(differing)]))


def compare_images(bench: Bench, ours: tuple[Layer, ...]) -> Iterator[Figure]:
    size, plain_size = total_size(ours), total_size(bench.layers("plain"))
    sizes = f"{human_size(size)}, plain {human_size(plain_size)}"
    yield Figure("Image size", size / plain_size, 0.95, "x", sizes)
    yield Figure("Largest layer", max(layer.size for layer in ours) / 1e9, 2.5, " GB")
    turns = [(bench.start_seconds("ours"), bench.start_seconds("plain")) for _ in range(_RUNS)]
    start, plain_start = map(statistics.median, zip(*turns, strict=True))
    starts = f"{start:.1f} s, plain {plain_start:.1f} s"
    yield Figure("vllm --version", start / plain_start, 0.5, "x", starts)


def compare_first_answers(bench: Bench) -> Iterator[Figure]:
    Path("warm").mkdir()
    write_users_model(Path("warm/model"))
    Path("warm/warm.toml").write_text('[[warm]]\nmodel = "model"\n')
    bench.bake("cuda", "warmed", WARM="warm/warm.toml")
    plain = first_answer(f"{IMAGE}:plain").core_seconds
    for name, tag, limit in (("First answer", "ours", 0.2), ("The same, warmed", "warmed", 0.15)):
        ours = first_answer(f"{IMAGE}:{tag}")
        detail = f"{ours.core_seconds:.0f} core-s, plain {plain:.0f}"
        yield Figure(name, ours.core_seconds / plain, limit, "x", detail)
        triton = f"and {ours.count('triton')} of Triton's kernels"
        yield Figure(f"{name}, nvcc's modules", ours.count("flashinfer", "nvcc"), 0, "", triton)


def compare_pulls(bench: Bench) -> Iterator[Figure]:
    plain = pull_as_gzip(bench.docker, f"{IMAGE}:plain")
    ours = pull_as_zstd(bench.docker, f"{IMAGE}:ours")
    for store in STORES:
        seconds, plain_seconds = ours.seconds[store], plain.seconds[store]
        times = f"{seconds:.0f} s, plain {plain_seconds:.0f} s"
        yield Figure(f"Pull and unpack, {store}", seconds / plain_seconds, 0.5, "x", times)
    sizes = f"{human_size(ours.size)}, plain {human_size(plain.size)}"
    yield Figure("Bytes to pull", ours.size / plain.size, 0.85, "x", sizes)


def bake_with_edited_patch(bench: Bench, run: int) -> float:
    patch = next(Path("patches/vllm").glob("001_*.patch"))
    original = edit(patch, r"^(\+\s*# .*)$", rf"\1 (edit {run})")
    seconds = bench.bake("cuda", f"patch{run}")
    patch.write_text(original)
    return seconds


def measure_bumps(bench: Bench, ours: tuple[Layer, ...]) -> Iterator[Figure]:
    def new_layers(name: str, tag: str, percent: float) -> Figure:
        size = bench.to_pull(ours, tag)
        share = 100 * size / total_size(ours)
        return Figure(f"{name} bump, new layers", share, percent, "%", human_size(size))

    bench.bake("cuda-next", "next")
    yield new_layers("vLLM", "next", 35)

    requirements = Path("dockerfiles/cuda/without-lmcache.txt")
    edit(requirements, r"^vllm-router==.*", f"vllm-router=={OTHER_ROUTER}")
    bakeproof("lock", "cuda")
    bench.bake("cuda", "router")
    yield new_layers("Router", "router", 2)
    shutil.copytree(REPOSITORY / "dockerfiles", "dockerfiles", dirs_exist_ok=True)


def total_size(layers: tuple[Layer, ...]) -> int:
    return sum(layer.size for layer in layers)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", type=Path, metavar="FILE", help="also draw the figures as SVG")
    plot = parser.parse_args().plot
    bench = Bench(engine.connect())
    figures = []
    with tempfile.TemporaryDirectory(prefix="bakeproof-bench-") as copy:
        bakeproof("init", copy)
        shutil.copytree(REPOSITORY / "benchmarks/plain", Path(copy, "dockerfiles/plain"))
        Path(copy, "docker-bake.override.hcl").write_text(BAKE_OVERRIDE)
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
