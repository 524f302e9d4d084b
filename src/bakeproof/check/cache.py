"""Keeps what the static checks worked out, from one run of the gate to the next.

Each section is one file, named for all that its content depends on, bakeproof's own code included.
A file is replaced whole, so runs may share the folder. One that is damaged counts as absent.
"""

import contextlib
import gzip
import hashlib
import json
import logging
import os
import sys
import zlib
from functools import cache
from pathlib import Path
from typing import Any

import packaging

import bakeproof
from bakeproof.core.atomic import write_file
from bakeproof.core.errors import BakeproofError

_log = logging.getLogger(__name__)

MAX_FILES = 16
_SUFFIX = ".bakeproof-cache"


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BakeproofError(f"can't make the cache folder {folder}: {error.strerror}") from None
    if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        raise BakeproofError(f"can't write to the cache folder {folder}")


class Section:
    """With no folder, it holds nothing and keeps nothing."""

    def __init__(self, folder: Path | None, name: str, key: object) -> None:
        self._file = None
        if folder:
            whole_key = json.dumps([_own_code(), key]).encode()
            self._file = folder / f"{name}-{digest(whole_key)}{_SUFFIX}"

    def load(self) -> dict[str, Any]:
        if self._file is None:
            return {}
        try:
            return dict(json.loads(gzip.decompress(self._file.read_bytes())))
        except (OSError, EOFError, ValueError, TypeError, zlib.error) as error:
            _log.debug("nothing is taken from %s: %s", self._file, error)
            return {}

    def save(self, content: dict[str, Any]) -> None:
        """A failure costs only the next run's time, so the check goes on."""
        if self._file is None:
            return
        try:
            write_file(self._file, gzip.compress(json.dumps(content).encode(), compresslevel=1))
        except OSError as error:
            print(f"bakeproof: can't write {self._file}: {error.strerror}", file=sys.stderr)
        with contextlib.suppress(FileNotFoundError):  # Another run is dropping them too.
            files = self._file.parent.glob(f"*{_SUFFIX}")
            for old in sorted(files, key=lambda file: file.stat().st_mtime_ns)[:-MAX_FILES]:
                old.unlink()


@cache
def _own_code() -> list[str]:
    sources = sorted(Path(bakeproof.__path__[0]).rglob("*.py"))
    return [sys.version, packaging.__version__, *(digest(file.read_bytes()) for file in sources)]
