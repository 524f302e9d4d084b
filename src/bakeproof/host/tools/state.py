"""Where bakeproof keeps its tools and its private engine."""

import fcntl
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def home() -> Path:
    if chosen := os.environ.get("BAKEPROOF_HOME"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "bakeproof"


@contextmanager
def exclusive(name: str) -> Iterator[None]:
    """Keeps two runs from setting the same thing up at once."""
    locks = home() / "locks"
    locks.mkdir(parents=True, exist_ok=True)
    with (locks / name).open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def progress(message: str) -> None:
    print(f"bakeproof: {message}", file=sys.stderr, flush=True)
