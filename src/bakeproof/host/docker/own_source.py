"""This bakeproof and its two dependencies, as an archive to run inside a container."""

from functools import cache
from pathlib import Path

import packaging
import tomli

import bakeproof
from bakeproof.host.docker.scratch_container import archive_of

_HOST_ONLY = ("host", "recipes", "smoke")


@cache
def source_archive(folder: str) -> bytes:
    """Unpacked at /, it makes `folder` a place to import them from."""
    files = {}
    for package in (bakeproof, packaging, tomli):
        top = Path(package.__path__[0])
        for path in top.rglob("*.py"):
            relative = path.relative_to(top)
            if relative.parts[0] not in _HOST_ONLY:
                files[f"{folder}/{package.__name__}/{relative.as_posix()}"] = path.read_bytes()
    return archive_of(files)
