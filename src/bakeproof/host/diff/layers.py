"""An image's layers, and which of them a node that holds another image must pull."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

from bakeproof.host.docker.client import Docker

# The digest of a tar archive with nothing in it.
_EMPTY_LAYER = "sha256:5f70bf18a086007016e948b04aed3b82103a36bea41755b6cddfaf10ace3c6ef"
_SHELL_PREFIX = re.compile(r"^/bin/sh -c #\(nop\)\s*")
_METADATA_STEP = re.compile(
    r"(ARG|CMD|ENTRYPOINT|ENV|EXPOSE|HEALTHCHECK|LABEL|MAINTAINER|ONBUILD|SHELL|STOPSIGNAL|USER"
    r"|VOLUME)\b|WORKDIR /$"
)


@dataclass(frozen=True)
class Layer:
    # Of the uncompressed content, so it doesn't depend on how a push compresses it.
    digest: str
    # Unpacked. A registry sends less, since it compresses.
    size: int
    created_by: str


@dataclass(frozen=True)
class Pull:
    """What a node that holds the old image fetches to get the new one."""

    layers: tuple[Layer, ...]
    # The layers that the old image doesn't hold. containerd fetches only these.
    new: tuple[Layer, ...]
    # Docker's classic store knows a layer by what lies under it too, so it fetches everything
    # from the first difference up.
    restacked: tuple[Layer, ...]

    @property
    def total_bytes(self) -> int:
        return sum(layer.size for layer in self.layers)

    @property
    def new_bytes(self) -> int:
        return sum(layer.size for layer in self.new)

    @property
    def restacked_bytes(self) -> int:
        return sum(layer.size for layer in self.restacked)


def image_layers(docker: Docker, image: str) -> tuple[Layer, ...]:
    """From the bottom up. It reads only the engine's records, so the image's size is no matter."""
    description = docker.require_image(image)
    history = docker.run(
        "history", "--no-trunc", "--human=false", "--format", "{{json .}}", description["Id"]
    )
    entries = map(json.loads, filter(None, reversed(history.stdout.split("\n"))))
    steps = [(int(entry["Size"]), _SHELL_PREFIX.sub("", entry["CreatedBy"])) for entry in entries]
    return match_history(description["RootFS"].get("Layers") or [], steps)


def pull_between(old: Sequence[Layer], new: Sequence[Layer]) -> Pull:
    held = {layer.digest for layer in old}
    missing = {layer.digest: layer for layer in new if layer.digest not in held}
    common = 0
    while common < min(len(old), len(new)) and old[common].digest == new[common].digest:
        common += 1
    return Pull(tuple(new), tuple(missing.values()), tuple(new[common:]))


def match_history(digests: Sequence[str], steps: Sequence[tuple[int, str]]) -> tuple[Layer, ...]:
    """Pairs each layer with the step of the history, as (size, command), that made it.

    The engine doesn't say which steps made a layer, and a size of 0 fits both ENV and a RUN that
    only deletes. So this takes the pairing, in order, that fits best.
    """
    if len(steps) < len(digests):
        steps = [*steps, *[(0, "")] * (len(digests) - len(steps))]
    # best[n] is the best (score, layers) for the first n digests, among the steps seen so far.
    best: dict[int, tuple[int, tuple[Layer, ...]]] = {0: (0, ())}
    for size, command in steps:
        for count, (score, layers) in sorted(best.items(), reverse=True):
            if count < len(digests):
                layer = Layer(digests[count], size, command)
                paired = score + _fit(layer)
                if count + 1 not in best or paired > best[count + 1][0]:
                    best[count + 1] = (paired, (*layers, layer))
    return best[len(digests)][1]


def _fit(layer: Layer) -> int:
    empty = layer.digest == _EMPTY_LAYER
    if layer.size:
        return 900 if empty else 1000
    if _METADATA_STEP.match(layer.created_by):
        return 0
    return (10 if layer.created_by.startswith("WORKDIR") else 20) + empty
