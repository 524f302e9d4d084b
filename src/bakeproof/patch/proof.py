"""Runs one proof, and tells a bug that it showed from a proof that merely broke."""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

PASSES = "passes"
SHOWS_BUG = "shows-bug"  # an AssertionError with the text of Proof-Fails-With
FAILS = "fails"  # any other AssertionError
BROKEN = "broken"  # another exception, a crash or a timeout, which proves nothing

_RUNNER = Path(__file__).with_name("proof_runner.py")
_OUTPUT_BYTES = 6000


@dataclass(frozen=True)
class Run:
    outcome: str
    reason: str = ""
    output: str = ""
    seconds: float = 0.0


def run_proof(
    python: str, proof: Path, fails_with: str, env: Mapping[str, str], timeout: float
) -> Run:
    started = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="bakeproof-", ignore_cleanup_errors=True) as scratch:
        note, log, cwd = (Path(scratch, name) for name in ("note", "log", "cwd"))
        cwd.mkdir()
        with log.open("wb") as stream:
            process = subprocess.Popen(
                [python, str(_RUNNER), str(proof), str(note)],
                # Optimisation would remove the assertions, and every proof would pass.
                env={name: value for name, value in env.items() if name != "PYTHONOPTIMIZE"},
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=stream,
                stderr=stream,
                start_new_session=True,
            )
        try:
            outcome, reason = _judge(process.wait(timeout), note, fails_with)
        except subprocess.TimeoutExpired:
            outcome, reason = BROKEN, f"still running after {timeout:g} s"
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        with log.open("rb") as stream:
            stream.seek(max(log.stat().st_size - _OUTPUT_BYTES, 0))
            output = stream.read().decode(errors="replace")
    return Run(outcome, reason, output, round(time.monotonic() - started, 1))


def _judge(status: int, note: Path, fails_with: str) -> tuple[str, str]:
    if note.exists():
        is_assertion, kind, message = json.loads(note.read_text())
        message = " ".join(message.split())
        if is_assertion and " ".join(fails_with.split()) in message:
            return SHOWS_BUG, message[:300]
        return FAILS if is_assertion else BROKEN, f"{kind}: {message[:300]}".rstrip(": ")
    if status < 0:
        return BROKEN, f"killed by signal {-status} ({signal.strsignal(-status)})"
    return (BROKEN, f"exit status {status}") if status else (PASSES, "")
