"""Runs a proof's cases in forked children, so that vLLM is imported only once."""

import multiprocessing
import os
import sys
import traceback
from collections.abc import Callable
from typing import Any

FORK = multiprocessing.get_context("fork")

# Only a hang reaches this, however loaded the machine is.
PATIENCE_SECONDS = 120


class Child:
    """A call that runs in a process of its own."""

    def __init__(self, function: Callable[..., Any], *args: Any) -> None:
        self._name = function.__name__
        self._outcome, sender = FORK.Pipe(duplex=False)
        self._process = FORK.Process(target=_report, args=(sender, function, args))
        self._process.start()
        sender.close()

    def result(self) -> Any:
        """What the call returned. Its failed assertion is raised here, as an assertion."""
        try:
            assert self._outcome.poll(PATIENCE_SECONDS), f"{self._name} never ended"
            kind, value = self._outcome.recv()
        finally:
            self.kill()
        if kind == "assertion":
            raise AssertionError(value)
        if kind == "error":
            raise RuntimeError(f"{self._name} failed: {value}")
        return value

    def kill(self) -> None:
        self._process.kill()
        self._process.join()


def _report(sender: Any, function: Callable[..., Any], args: tuple[Any, ...]) -> None:
    try:
        outcome = ("value", function(*args))
    except Exception as error:
        traceback.print_exc()
        failed = isinstance(error, AssertionError)
        outcome = ("assertion", str(error)) if failed else ("error", repr(error))
    sys.stdout.flush()
    sys.stderr.flush()
    sender.send(outcome)
    os._exit(0)


def prove(*cases: Callable[[], None]) -> None:
    for case in cases:
        Child(case).result()
        print("holds:", case.__name__.replace("_", " "), flush=True)
