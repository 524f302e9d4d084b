"""The jobs that build a set of targets: one for each target and architecture."""

from collections.abc import Sequence
from typing import Any

from bakeproof.core.errors import BakeproofError
from bakeproof.host.build.bake import Target

HOSTED_RUNNERS = {"amd64": "ubuntu-24.04", "arm64": "ubuntu-24.04-arm"}
# A label in the bake file, for a target that differs from the default below.
ARCHITECTURES_LABEL = "bakeproof.architectures"


def build_matrix(targets: Sequence[Target]) -> dict[str, Any]:
    builds = [
        {"target": target.name, "arch": architecture, "runner": HOSTED_RUNNERS[architecture]}
        for target in targets
        for architecture in _architectures(target)
    ]
    return {"targets": [target.name for target in targets], "builds": builds}


def _architectures(target: Target) -> list[str]:
    default = ",".join(HOSTED_RUNNERS) if target.publishable else "amd64"
    names = [name.strip() for name in target.labels.get(ARCHITECTURES_LABEL, default).split(",")]
    for name in names:
        if name not in HOSTED_RUNNERS:
            raise BakeproofError(
                f"{target.name} asks for the architecture {name!r} in {ARCHITECTURES_LABEL}",
                fix=f"choose from {', '.join(HOSTED_RUNNERS)}",
            )
    return list(dict.fromkeys(names))
