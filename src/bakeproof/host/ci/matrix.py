"""The jobs that build a set of targets: one for each target and architecture."""

from collections.abc import Sequence
from typing import Any

from bakeproof.core.errors import BakeproofError
from bakeproof.host.build.bake import Target
from bakeproof.host.publish.destination import split_tag

HOSTED_RUNNERS = {"amd64": "ubuntu-24.04", "arm64": "ubuntu-24.04-arm"}
# A label in the bake file, for a target that differs from the default below.
ARCHITECTURES_LABEL = "bakeproof.architectures"


def build_matrix(targets: Sequence[Target]) -> dict[str, Any]:
    by_target = {target.name: _builds(target) for target in targets}
    builds = [build for builds in by_target.values() for build in builds]
    return {"targets": list(by_target), "builds": builds, "by_target": by_target}


def _builds(target: Target) -> list[dict[str, str]]:
    # What the target's last release is called, which holds its build cache.
    tag = split_tag(target.tags[0])[1] if target.tags else None
    return [
        {
            "target": target.name,
            "arch": name,
            "runner": HOSTED_RUNNERS[name],
            "tag": tag or "latest",
        }
        for name in _architectures(target)
    ]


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
