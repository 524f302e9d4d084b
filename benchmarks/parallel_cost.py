"""What eager dry runs of the whole Llama 3.1 70B cost on 4 and on 8 simulated GPUs."""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from dry_run_cost import cost_of, run_benchmark, version
from figures import Figure
from in_container import h100_plan, peak_bytes
from models import LLAMA_70B, MODELS

from bakeproof.dryrun import runner
from bakeproof.dryrun.generated_model import write_model


def dry_run(gpus: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_model(model := Path(folder, "llama-70b"), **MODELS[LLAMA_70B].config)
        flags = ("--enforce-eager", f"--tensor-parallel-size={gpus}")
        plan = replace(h100_plan(), model=str(model), flags=flags, build_kernels=False)
        if not (outcome := runner.run(plan, Path(folder))).answered:
            sys.exit(f"the dry run on {gpus} GPUs failed: {outcome}")


def measure() -> list[Figure]:
    before, ours, after = (cost_of(job)[1] for job in (version, lambda: dry_run(4), version))
    plain = (before + after) / 2
    detail = f"{ours:.0f} s against {plain:.1f} s"
    dry_run(8)
    return [
        Figure("processor time on 4 GPUs", ours / plain, 25, "x", detail),
        Figure("memory on 8 GPUs", peak_bytes() / 1e9, 16, " GB"),
    ]


if __name__ == "__main__":
    sys.exit(run_benchmark(__file__, measure))
