"""Measures the CUDA image against the equal of vLLM's official recipe, and prints the ratios.

It needs about 50 GB and the private engine's tools.
"""

import argparse
import json
import re
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from bench import IMAGE, Bench, bakeproof, new_bench
from figures import Figure
from first_answer import GRAPHS, first_answer
from models import LLAMA_70B, MODELS, QWEN_8B, QWEN_FP8
from pull_cost import pull_as_gzip, pull_as_zstd

from bakeproof.core.text import human_size, table
from bakeproof.dryrun.generated_model import write_model
from bakeproof.host.diff.layers import Layer, pull_between
from bakeproof.host.tools.state import progress

OTHER_ROUTER = "0.1.16"
_DEFAULT_GPUS = "a100,l40s,h100,b200"
_PYTHON_LAYER = re.compile(r"install\.(wheels|overlay)")


def ratio(name: str, ours: float, baseline: float, limit: float | None, unit: str) -> Figure:
    return Figure(name, ours / baseline, limit, "x", f"{ours:,.0f} against {baseline:,.0f} {unit}")


def total_size(layers: tuple[Layer, ...]) -> int:
    return sum(layer.size for layer in layers)


def measure_size(bench: Bench) -> Iterator[Figure]:
    bench.bake_both()
    tags = ("ours", "baseline")
    yield ratio("Size", *(total_size(bench.layers(tag)) / 1e6 for tag in tags), 0.92, "MB")
    counts = (int(bench.shell(tag, "find / -xdev | wc -l")) for tag in tags)
    yield ratio("Files and folders", *counts, None, "")
    yield Figure("Largest layer", max(one.size for one in bench.layers("ours")) / 1e9, 2.5, " GB")


def measure_start(model: str, limit: float, bench: Bench, *, warmed: bool) -> Iterator[Figure]:
    if warmed:
        Path("warm").mkdir()
        write_model(Path("warm/model"), **MODELS[model].config)
        flags = json.dumps(MODELS[model].flags)
        Path("warm/warm.toml").write_text(f'[[warm]]\nmodel = "model"\nflags = {flags}\n')
    bench.bake_both(WARM="warm/warm.toml" if warmed else "")
    ours, baseline = (first_answer(f"{IMAGE}:{tag}", model) for tag in ("ours", "baseline"))
    yield ratio(f"First answer of {model}", ours.core_seconds, baseline.core_seconds, limit, "s")
    none, kinds = 0 if warmed else None, f"{ours.summary}, against {baseline.summary}"
    yield Figure("Kernels compiled", ours.kernels.total(), none, "", kinds)
    yield Figure(f"Graphs of {GRAPHS}", ours.graphs, none, "", f"against {baseline.graphs}")


def measure_pull(bench: Bench) -> Iterator[Figure]:
    bench.bake_both()
    baseline = pull_as_gzip(bench.docker, f"{IMAGE}:baseline")
    ours = pull_as_zstd(bench.docker, f"{IMAGE}:ours")
    yield ratio("Empty node to first answer", ours.to_answer, baseline.to_answer, 0.7, "s")
    yield ratio("Of that, the pull", ours.to_pull, baseline.to_pull, None, "s")
    yield ratio("Bytes to pull", ours.size / 1e6, baseline.size / 1e6, None, "MB")


def measure_builds(bench: Bench) -> Iterator[Figure]:
    def python_layers(tag: str) -> set[str]:
        return {one.digest for one in bench.layers(tag) if _PYTHON_LAYER.search(one.created_by)}

    baseline = bench.bake("baseline", "baseline", "--no-cache")
    without_kernels = bench.bake("cuda", "bare", "--no-cache", DEVICES="none")
    yield ratio("Cold build, kernels apart", without_kernels, baseline, 1.5, "s")
    yield Figure("Cold build for an H100", bench.bake("cuda", "ours", "--no-cache"), None, " s")
    differing = python_layers("ours") - python_layers("bare")
    yield Figure("Python layers that differ between the two", len(differing), 0, "")

    yield Figure("Rebuild with no change", bench.bake("cuda", "ours"), 3, " s")
    edit(next(Path("patches/vllm").glob("001_*.patch")), r"^(\+\s*# .*)$", r"\1 (edited)")
    yield ratio("Rebuild after a patch edit", bench.bake("cuda", "patched"), baseline, 0.3, "s")
    yield Figure("Its new layers", new_bytes(bench, "patched") / 1e6, 5, " MB")


def measure_kernels(bench: Bench) -> Iterator[Figure]:
    bench.bake("cuda-base", "kernels")
    anew = partial(
        bench.bake, "cuda-base", "kernels", UNCACHED_STAGES="list-kernels,compile-kernels"
    )
    yield ratio("The default GPUs' kernels", anew(DEVICES=_DEFAULT_GPUS), anew(), 2.5, "s")


def measure_bumps(bench: Bench) -> Iterator[Figure]:
    def new_layers(name: str, tag: str, percent: float) -> Figure:
        size = new_bytes(bench, tag)
        share = 100 * size / total_size(bench.layers("ours"))
        return Figure(f"{name} bump, new layers", share, percent, "%", human_size(size))

    bench.bake("cuda", "ours")
    bench.bake("cuda-next", "next")
    yield new_layers("vLLM", "next", 35)

    requirements = Path("dockerfiles/cuda/without-lmcache.txt")
    edit(requirements, r"^vllm-router\b.*", f"vllm-router=={OTHER_ROUTER}")
    bakeproof("lock", "cuda")
    bench.bake("cuda", "router")
    yield new_layers("Router", "router", 2)


def new_bytes(bench: Bench, tag: str) -> int:
    # The larger of the two counts: Docker's classic store refetches all above a change.
    return pull_between(bench.layers("ours"), bench.layers(tag)).restacked_bytes


def edit(file: Path, pattern: str, replacement: str) -> None:
    after, count = re.subn(pattern, replacement, file.read_text(), count=1, flags=re.MULTILINE)
    if not count:
        sys.exit(f"{file} has no {pattern} to edit")
    file.write_text(after)


PARTS: dict[str, Callable[[Bench], Iterator[Figure]]] = {
    "size": measure_size,
    "start-8b": partial(measure_start, QWEN_8B, 0.6, warmed=False),
    "start-fp8": partial(measure_start, QWEN_FP8, 0.2, warmed=True),
    "start-70b": partial(measure_start, LLAMA_70B, 0.4, warmed=True),
    "pull": measure_pull,
    "builds": measure_builds,
    "kernels": measure_kernels,
    "bumps": measure_bumps,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    measure, figures = PARTS[parser.parse_args().part], []
    with new_bench() as bench:
        for figure in measure(bench):
            progress("  ".join(figure.row))
            figures.append(figure)
    print(table([("MEASURE", "RESULT", "AT MOST", "", ""), *(figure.row for figure in figures)]))
    return 0 if all(figure.met for figure in figures) else 1


if __name__ == "__main__":
    sys.exit(main())
