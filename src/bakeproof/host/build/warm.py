"""Checks DEVICES and WARM before a build, and keeps the models' weights out of it."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from bakeproof.core.errors import BakeproofError
from bakeproof.host.build.bake import Target
from bakeproof.install.warm.settings import STAGED_FILE, read_warm_file, stage_models
from bakeproof.profiles.devices import find_gpus


def can_be_warmed(target: Target) -> bool:
    return "WARM" in target.args


def require_gpus_to_warm(target: Target) -> None:
    if not find_gpus(target.args["DEVICES"]):
        raise BakeproofError(
            "there are models to warm for, and DEVICES names no GPU", fix="set DEVICES=h100, say"
        )


def warm_variables(
    targets: Iterable[Target], given: Mapping[str, str], scratch: Path
) -> dict[str, str]:
    """`given` holds the variables that the user set. The new WARM names a file in `scratch`."""
    if not given.get("WARM"):
        return {}
    target = next(filter(can_be_warmed, targets), None)
    if target is None:
        raise BakeproofError("WARM is set, but only the cuda targets are warmed", fix="unset it")
    require_gpus_to_warm(target)
    stage_models(read_warm_file(Path(given["WARM"])), scratch)
    return {"WARM": str(scratch / STAGED_FILE)}
