"""Learns from a dry run which of FlashInfer's modules a device needs, and keeps their recipes.

    python -m bakeproof.install.warm.list_kernels DEVICE STANDINS RECIPES OUTPUT

RECIPES gets ninja's files and the generated sources, and nothing that differs between two runs. So
the step that compiles them stays cached while they stay the same. OUTPUT gets the device's record,
and vLLM's own Triton kernels, most of which any model takes.
"""

import os
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from bakeproof.core.errors import exit_status_of
from bakeproof.dryrun.generated_model import write_model
from bakeproof.dryrun.outcome import Outcome
from bakeproof.dryrun.plan import Plan
from bakeproof.install.warm import simulated
from bakeproof.install.warm.compile_kernels import (
    SHARED_FROM,
    SHARED_MODULES,
    SHARED_WITH,
    STAMP_FILE,
    WORKSPACES,
    erase_times,
)
from bakeproof.install.warm.kept import keep_kernels
from bakeproof.prebuilt.record import RECORDS, StartRecord, flashinfer_stamp
from bakeproof.profiles.devices import find_device
from bakeproof.pyenv.environment import PythonEnv
from bakeproof.standins.hook import events

# The sampler's kernels are made for a vocabulary's size, and the generated model's is like no
# real one. This is Qwen's.
_VOCABULARY_SIZE = 151936


def _list(python: PythonEnv, plan: Plan, recipes: Path, output: Path, target: str = "") -> Outcome:
    """`target` is the architecture that the recipes are for, in place of the device's own."""
    env = {"FLASHINFER_WORKSPACE_BASE": str(recipes), events.RECIPES_VARIABLE: "1"}
    if target:
        env["FLASHINFER_CUDA_ARCH_LIST"] = f"{target[:-1]}.{target[-1]}"
    with tempfile.TemporaryDirectory() as name, simulated.caches_in(home := Path(name)):
        os.environ.update(env)
        outcome = simulated.serve_plain_llama(plan)
        write_model(home / "model", vocab_size=_VOCABULARY_SIZE)
        eager = replace(plan, model=str(home / "model"), flags=("--enforce-eager",))
        simulated.serve_plain_llama(eager)
        keep_kernels(python, home, output, with_generated=False)
    return outcome


def _list_shared(python: PythonEnv, plan: Plan, recipes: Path, output: Path) -> Outcome | None:
    """Writes the same recipes as the older GPU does, so that BuildKit compiles them once."""
    outcome = _list(python, plan, recipes, output, SHARED_FROM)
    if set(simulated.compiled_by(outcome, "flashinfer")) <= SHARED_MODULES:
        return outcome
    for folder in (recipes, output):
        shutil.rmtree(folder)
    return None


def _main() -> None:
    device, standins = sys.argv[1:3]
    recipes, output = map(Path, sys.argv[3:])
    python = simulated.image_python()
    plan = replace(simulated.plan_for(python, device, standins), build_kernels=False)
    can_share = str(find_device(device).capability) in SHARED_WITH
    shared = _list_shared(python, plan, recipes, output) if can_share else None
    outcome = shared or _list(python, plan, recipes, output)
    recipes.mkdir(exist_ok=True)
    _keep_only_recipes(recipes)

    stamp, modules = flashinfer_stamp(python), simulated.compiled_by(outcome, "flashinfer")
    (recipes / STAMP_FILE).write_text(stamp)
    compilers = sorted(simulated.compilers_of(outcome) - {"flashinfer"})
    gaps = outcome.ended_by_gaps
    record = StartRecord(stamp, modules, tuple(compilers), outcome.contacted, unseen_after=gaps)
    (output / RECORDS).mkdir(parents=True)
    (output / RECORDS / f"{plan.device}.json").write_text(record.dump())
    erase_times(output)
    print(f"{plan.device} needs FlashInfer's {', '.join(modules) or 'nothing'}", file=sys.stderr)


def _keep_only_recipes(recipes: Path) -> None:
    """FlashInfer also leaves a log and locks there."""
    for entry in list(recipes.glob(f"{WORKSPACES}/*")):
        if entry.is_file():
            entry.unlink()
        elif entry.name not in ("cached_ops", "generated"):
            shutil.rmtree(entry)


if __name__ == "__main__":
    sys.exit(exit_status_of(_main))
