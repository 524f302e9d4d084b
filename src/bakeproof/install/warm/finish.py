"""Warms a finished image: its patches, its packages and its ENV are those that it serves with.

    python -m bakeproof.install.warm.finish STANDINS OUTPUT [DEVICES WARM_FILE CACHE]

OUTPUT gets what the image lacks. Without models that is nothing, unless a model's source changed.
"""

import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bakeproof.core.errors import exit_status_of
from bakeproof.core.rootfs import Root
from bakeproof.dryrun.deployments import Deployment, read_warm_file
from bakeproof.dryrun.outcome import Outcome
from bakeproof.dryrun.plan import Plan
from bakeproof.install.warm import build_cache, model_infos, simulated
from bakeproof.install.warm.compile_kernels import erase_times, keep_modules
from bakeproof.install.warm.kept import keep_kernels
from bakeproof.prebuilt.record import FOLDER, RECORDS, StartRecord, flashinfer_stamp, modules_held
from bakeproof.profiles.devices import find_device, find_gpus
from bakeproof.pyenv.environment import PythonEnv


def warm(
    python: PythonEnv, plan: Plan, deployment: Deployment, output: Path
) -> tuple[Outcome, set[str]]:
    """Also gives the compilers whose work isn't kept. The gate reports one that doesn't answer."""
    print(f"warming for {deployment.name} on a simulated {plan.device}", file=sys.stderr)
    plan = replace(
        plan, model=str(deployment.folder), flags=deployment.flags, files=deployment.files
    )
    with tempfile.TemporaryDirectory() as name, simulated.caches_in(Path(name), deployment.env):
        home, outcome = Path(name), simulated.run(plan)
        kept = keep_kernels(python, home, output, with_generated=True)
        if stamp := flashinfer_stamp(python):
            keep_modules(home, stamp, output)
            kept.add("flashinfer")
    compilers = simulated.compilers_of(outcome)
    ran = ", ".join(sorted(compilers)) or "none"
    print(f"compilers that {deployment.name} ran: {ran}", file=sys.stderr)
    return outcome, compilers - kept


def warm_device(
    python: PythonEnv, plan: Plan, deployments: Sequence[Deployment], cache: Path, output: Path
) -> StartRecord:
    device = find_device(str(plan.device))
    names, compilers, hosts = [], set[str](), set[str]()
    for one in deployments:
        # This step's own FOLDER is thrown away. Meanwhile, nothing is compiled twice.
        earlier = build_cache.folder_for(cache, python, device.name, one)
        with build_cache.adding_to(earlier, (Path(FOLDER), output)) as new:
            outcome, not_kept = warm(python, plan, one, new)
        if outcome.answered:
            names.append(one.name)
            compilers.update(not_kept)
            hosts.update(outcome.contacted)
    stamp = flashinfer_stamp(python)
    modules = modules_held(Root("/"), stamp, device.capability)
    return StartRecord(stamp, modules, tuple(sorted(compilers)), tuple(sorted(hosts)), tuple(names))


def _main() -> None:
    standins, output, *for_models = sys.argv[1:]
    python = simulated.image_python()
    Path(output).mkdir()
    model_infos.refresh(python, standins, Path(output))
    if for_models:
        devices, warm_file, cache = for_models
        of_the_build = [gpu.name for gpu in find_gpus(devices)]
        by_gpu: dict[str, list[Deployment]] = {}
        for one in read_warm_file(Path(warm_file)):
            for device in one.devices_in(of_the_build):
                if device.capability:
                    by_gpu.setdefault(device.name, []).append(one)
        for gpu, deployments in by_gpu.items():
            plan = simulated.plan_for(python, gpu, standins)
            record = warm_device(python, plan, deployments, Path(cache), Path(output))
            Path(output, RECORDS).mkdir(exist_ok=True)
            Path(output, RECORDS, f"{gpu}.json").write_text(record.dump())
    erase_times(Path(output))


if __name__ == "__main__":
    sys.exit(exit_status_of(_main))
