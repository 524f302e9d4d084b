"""The registry images that builds start from: whether they answer, and their digests."""

import json
import os
import subprocess
from collections.abc import Mapping

from bakeproof.core.errors import BakeproofError
from bakeproof.host.build.recipes import recipes_dir
from bakeproof.host.docker.client import Docker

CHOICES = ("auto", "registry", "local")
_PINS_FILE = "docker-bake.json"
_ANSWER_SECONDS = 45


def registry_digest(docker: Docker, image: str) -> str:
    """What the registry holds under that name now."""
    command = ["buildx", "imagetools", "inspect", "--format={{json .Manifest}}", "--", image]
    try:
        result = docker.run(*command, check=False, timeout=_ANSWER_SECONDS)
    except subprocess.TimeoutExpired:
        reason = f"no reply in {_ANSWER_SECONDS} s"
    else:
        if result.returncode == 0:
            return str(json.loads(result.stdout)["digest"])
        reason = result.stderr.strip().removeprefix("ERROR: ")
    raise BakeproofError(
        f"can't get the base image {image}: {reason}",
        fix="check its name and `docker login`; DEBIAN_IMAGE and CANN_REPOSITORY name mirrors",
    )


def read_pins() -> dict[str, str]:
    return dict(_read()["variable"]["BASE_DIGESTS"]["default"])


def write_pins(digests: Mapping[str, str]) -> None:
    document = _read()
    document["variable"]["BASE_DIGESTS"]["default"] = dict(sorted(digests.items()))
    (recipes_dir() / _PINS_FILE).write_text(json.dumps(document, indent=2) + "\n")


def _read() -> dict[str, dict[str, dict[str, dict[str, str]]]]:
    return dict(json.loads((recipes_dir() / _PINS_FILE).read_text("utf-8-sig")))


def choice(flag: str | None) -> str:
    """`auto`, `registry` or `local`: from the flag, else from BAKEPROOF_BASES."""
    chosen = flag or os.environ.get("BAKEPROOF_BASES") or "auto"
    if chosen not in CHOICES:
        raise BakeproofError(f"BAKEPROOF_BASES is {chosen!r}", fix=f"use {', '.join(CHOICES)}")
    return chosen
