"""Warms a finished image: its patches, its packages and its ENV are those that it serves with.

    python -m bakeproof.install.warm.finish STANDINS OUTPUT [DEVICES WARM_FILE]

OUTPUT gets what the image lacks. Without models that is nothing, unless a model's source changed.
"""

import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bakeproof.core.errors import BakeproofError, exit_status_of
from bakeproof.dryrun.outcome import Outcome
from bakeproof.dryrun.plan import Plan
from bakeproof.install.warm import model_infos, pretended
from bakeproof.install.warm.compile_kernels import erase_times, keep_modules
from bakeproof.install.warm.settings import WarmModel, read_warm_file, stage_models
from bakeproof.install.warm.triton_kernels import keep_triton_kernels
from bakeproof.prebuilt.record import FOLDER, RECORDS, StartRecord, flashinfer_stamp
from bakeproof.profiles.devices import find_gpus


def warm(plan: Plan, models: Sequence[WarmModel], stamp: str, output: Path) -> None:
    """All of a device's models share their caches, so that nothing is compiled twice."""
    outcomes = []
    with tempfile.TemporaryDirectory() as home, pretended.caches_in(Path(home)):
        for model in models:
            print(f"warming for {model.name} on a pretended {plan.device}", file=sys.stderr)
            run = replace(plan, model=str(model.folder), flags=model.flags)
            outcomes.append(pretended.serve(run, model.name))
        keep_triton_kernels(Path(home), output, with_generated=True)
        if stamp:
            keep_modules(Path(home), stamp, output)
    file = Path(RECORDS, f"{plan.device}.json")
    (output / RECORDS).mkdir(exist_ok=True)
    (output / file).write_text(_record(Path(FOLDER, file), stamp, models, outcomes).dump())


def _record(
    of_the_base: Path, stamp: str, models: Sequence[WarmModel], outcomes: Sequence[Outcome]
) -> StartRecord:
    modules = {name for one in outcomes for name in pretended.compiled_by(one, "flashinfer")}
    compilers = {name for one in outcomes for name in pretended.compilers_of(one)}
    kept = {"triton", "flashinfer"} if stamp else {"triton"}
    if not stamp:
        modules = set()
    elif of_the_base.is_file():
        base = StartRecord.parse(of_the_base.read_text())
        modules.update(base.modules if base.stamp == stamp else ())
    return StartRecord(
        stamp,
        tuple(sorted(modules)),
        tuple(sorted(compilers - kept)),
        tuple(sorted({host for one in outcomes for host in one.contacted})),
        tuple(dict.fromkeys(model.name for model in models)),
    )


def _main() -> None:
    standins, output, *for_models = sys.argv[1:]
    python = pretended.image_python()
    Path(output).mkdir()
    model_infos.refresh(python, standins, Path(output))
    if for_models:
        gpus, models = find_gpus(for_models[0]), read_warm_file(Path(for_models[1]))
        if not gpus:
            raise BakeproofError("there are models to warm for, and DEVICES names no GPU")
        with tempfile.TemporaryDirectory() as folder:
            cut = stage_models(models, Path(folder))
            for gpu in gpus:
                plan = pretended.plan_for(python, gpu.name, standins)
                warm(plan, cut, flashinfer_stamp(python), Path(output))
    erase_times(Path(output))


if __name__ == "__main__":
    sys.exit(exit_status_of(_main))
