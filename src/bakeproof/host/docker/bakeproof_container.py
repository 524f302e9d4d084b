"""Runs a module of this bakeproof in a container of any image, on the image's own Python.

Everything is copied in and nothing is mounted, so the engine may be on another machine.
"""

import contextlib
import importlib
import logging
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from bakeproof.core.shipped import PACKAGES, shipped_files
from bakeproof.core.text import printable
from bakeproof.host.docker.client import Docker
from bakeproof.host.docker.scratch_container import archive_of, copy_into, scratch_container

_log = logging.getLogger(__name__)

_STARTED = "bakeproof-started"
_MAX_STDERR_LINES = 200
# An old, trimmed or broken Python fails in these lines.
_LOAD = """\
import sys
assert sys.version_info >= (3, 10)
sys.path.insert(0, {library!r})
import fcntl, resource, socket, tempfile
tempfile.TemporaryFile().close()
import {module} as module
"""


@dataclass(frozen=True)
class Invocation:
    """A module whose `main()` reads `sys.argv`, and returns the exit status."""

    module: str
    folder: str  # where the job's files go in the container; bakeproof goes in its `lib`
    arguments: Sequence[str] = ()
    python: str = "python3"

    @property
    def library(self) -> str:
        return f"{self.folder}/lib"

    def argv(self, announce: bool = False) -> list[str]:
        """With `announce`, it writes a mark to standard error once the module has loaded."""
        code = _LOAD.format(library=self.library, module=self.module)
        if logging.getLogger("bakeproof").isEnabledFor(logging.DEBUG):
            code += "from bakeproof.core.trace import start_trace\nstart_trace()\n"
        if announce:
            code += f"print({_STARTED!r}, file=sys.stderr, flush=True)\n"
        code += "sys.exit(module.main())\n"
        # -I and -S: the image's site-packages, which may be the broken thing, are left out.
        return [self.python, "-I", "-S", "-B", "-c", code, *self.arguments]


@dataclass(frozen=True)
class Result:
    started: bool  # False if the image's Python couldn't load the module
    returncode: int
    stdout: str
    stderr: str  # its last lines


@dataclass(frozen=True)
class BakeproofContainer:
    docker: Docker
    name: str

    def run(self, quiet: bool = False) -> Result:
        """Wait for the module to end. Unless `quiet`, its standard error is shown as it comes."""
        started = False
        last_lines: deque[str] = deque(maxlen=_MAX_STDERR_LINES)
        with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as stdout:
            with self.docker.popen(
                *("start", "--attach", self.name),
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=subprocess.PIPE,
                encoding="utf-8",
                errors="replace",
            ) as client:
                try:
                    for line in client.stderr or ():
                        text = line.removesuffix("\n")
                        if not started and text.endswith(_STARTED):
                            started = True
                            continue
                        last_lines.append(line)
                        if started and not quiet:
                            sys.stderr.write(f"{printable(text)}\n")
                        else:
                            _log.debug("%s says: %s", self.name, text)
                except BaseException:
                    client.kill()
                    raise
            stdout.seek(0)
            return Result(started, client.returncode, stdout.read(), "".join(last_lines))


@contextlib.contextmanager
def bakeproof_container(
    docker: Docker,
    image_id: str,
    invocation: Invocation,
    archives: Iterable[bytes] = (),
    flags: Sequence[str] = (),
) -> Iterator[BakeproofContainer]:
    """A scratch container that is ready to run, and that files can be copied from afterwards.

    `archives`, as `archive_of` makes them, are unpacked in it. `flags` go to `docker create`.
    """
    with scratch_container(docker, image_id, invocation.argv(announce=True), flags) as name:
        copy_bakeproof(docker, name, invocation)
        for archive in filter(None, archives):
            copy_into(docker, name, archive)
        yield BakeproofContainer(docker, name)


def copy_bakeproof(docker: Docker, container: str, invocation: Invocation) -> None:
    """Lets a container that already runs take `invocation.argv()` through `docker exec`."""
    copy_into(docker, container, _library_archive(invocation.library))


@cache
def _library_archive(library: str) -> bytes:
    files = shipped_files(Path(importlib.import_module(name).__path__[0]) for name in PACKAGES)
    return archive_of({f"{library}/{name}": file.read_bytes() for name, file in files.items()})
