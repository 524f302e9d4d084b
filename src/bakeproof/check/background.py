"""Runs a function in a forked process, so that static checks overlap each other and the probes."""

import gc
import os
import pickle
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable
from functools import partial
from typing import Generic, TypeVar, cast

from bakeproof.core.errors import BakeproofError

T = TypeVar("T")


def give_way() -> None:
    """Lowers the priority of this thread, and of whatever it starts.

    The dry run is the gate's longest chain of work, so on few cores it should have one to itself.
    """
    if sys.platform == "linux":  # Elsewhere it would hold for the whole process.
        os.nice(10)


class Background(Generic[T]):
    """Start it before any thread. A check that dies is an error, never an empty result."""

    def __init__(self, name: str, function: Callable[..., T], *arguments: object) -> None:
        self._name = name
        self._function = partial(function, *arguments)
        self._pid: int | None = None
        # Elsewhere, system libraries don't survive a fork.
        if sys.platform != "linux":
            return
        self._reply = _scratch_file()
        self._pid = os.fork()
        if self._pid == 0:
            gc.disable()  # The process ends with its one job, and a last sweep takes a second.
            try:
                give_way()
                with open(self._reply, "wb") as file:
                    pickle.dump(self._attempt(), file)
            finally:
                os._exit(0)

    def _attempt(self) -> tuple[T | None, tuple[str, str | None] | None]:
        try:
            return self._function(), None
        except BakeproofError as error:
            return None, (error.message, error.fix)
        except Exception:
            message = f"the {self._name} check failed:\n{traceback.format_exc().rstrip()}"
            return None, (message, "this is a bug in bakeproof; please report it")

    def result(self) -> T:
        value, failure = self._attempt() if self._pid is None else self._collect(self._pid)
        if failure:
            raise BakeproofError(*failure)
        return cast(T, value)

    def _collect(self, pid: int) -> tuple[T | None, tuple[str, str | None] | None]:
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        self._pid = None
        with open(self._reply, "rb") as file:
            file.seek(0)
            try:
                value, failure = pickle.load(file)
            except (EOFError, pickle.UnpicklingError):
                message = f"the {self._name} check was stopped (status {status})"
                return None, (message, "see whether it ran out of memory")
        return value, failure

    def __enter__(self) -> "Background[T]":
        return self

    def __exit__(self, *_: object) -> None:
        if self._pid is not None:
            os.kill(self._pid, signal.SIGKILL)
            os.waitpid(self._pid, 0)
            os.close(self._reply)
            self._pid = None


def _scratch_file() -> int:
    # In memory where possible: the image may have no writable folder.
    if hasattr(os, "memfd_create"):
        return os.memfd_create("bakeproof")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())
