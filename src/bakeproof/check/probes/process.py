"""Watches child processes: a time limit, bounded output, and nothing left running."""

import contextlib
import os
import select
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from bakeproof.check.probes.probe import Outcome

MAX_OUTPUT_BYTES = 1 << 17
_POLL_SECONDS = 0.05
_MAX_STRETCH = 10


def _is_overdue(pid: int, started: float, timeout: float) -> bool:
    """Time spent queueing for a core doesn't count: a busy machine is no hang."""
    elapsed = time.monotonic() - started
    if elapsed < timeout:
        return False
    try:
        queued = int(Path(f"/proc/{pid}/schedstat").read_text().split()[1]) / 1e9
    except (OSError, ValueError, IndexError):
        return True
    return elapsed >= min(timeout + queued, timeout * _MAX_STRETCH)


class Supervisor:
    def __init__(self) -> None:
        self._closed = threading.Event()

    def close(self) -> None:
        self._closed.set()

    def run(
        self,
        argv: Sequence[str],
        timeout: float,
        request: bytes = b"",
        env: Mapping[str, str] | None = None,
    ) -> Outcome:
        """Run `argv` in a process group of its own, with `request` as its whole input."""
        with subprocess.Popen(
            argv,
            bufsize=0,
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        ) as process:
            assert process.stdin and process.stdout
            try:
                with contextlib.suppress(BrokenPipeError), process.stdin as stream:
                    stream.write(request)
                return self._watch(process, process.stdout.fileno(), timeout)
            finally:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)

    def _watch(self, process: "subprocess.Popen[bytes]", stream: int, timeout: float) -> Outcome:
        # The end of the process counts, not of its output: a child may hold the pipe open.
        started = time.monotonic()
        output, is_open = b"", True
        while not _is_overdue(process.pid, started, timeout) and not self._closed.is_set():
            has_ended = process.poll() is not None
            if not is_open:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(_POLL_SECONDS)
            elif select.select([stream], [], [], 0 if has_ended else _POLL_SECONDS)[0]:
                chunk = os.read(stream, MAX_OUTPUT_BYTES)
                output, is_open = (output + chunk)[-MAX_OUTPUT_BYTES:], bool(chunk)
            if has_ended:
                break
        return Outcome(process.poll(), output.decode(errors="replace"))
