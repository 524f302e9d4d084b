"""Reads a probe's outcome: did it fail, crash, hang, or crash only at exit?"""

import re
import signal
from itertools import pairwise

from bakeproof.check.finding import Code, Finding, Severity
from bakeproof.check.policy.merging import Breakage
from bakeproof.check.probes.importer import MARK
from bakeproof.check.probes.probe import Outcome, Probe

IMPORT_FAILED = Code(
    "import-failed",
    what="A required module raised an exception when it was imported, or ended the process.",
    why="The server, or the feature that uses the module, fails the same way.",
    fix="Read the exception and where it was raised. If the module needs a variable to do without "
    "a device, set it in [probe] env.",
)
COMMAND_FAILED = Code(
    "command-failed",
    what="A required command ended with a status other than 0.",
    why="The contract says that the image must be able to run it.",
    fix="Run it in the image, with no network and no device. If it needs a variable for that, set "
    "it in [probe] env.",
)
TRIAL_FAILED = Code(
    "jit-trial-failed",
    what="The tools that a package compiles with are there, but can't compile and link a few "
    "lines.",
    why="The server starts, and fails when it first compiles a kernel.",
    fix="Install what the compiler's error names, in the final stage.",
)
CRASHED = Code(
    "probe-crashed",
    what="A signal such as SIGSEGV, SIGILL or SIGKILL ended a required import or command.",
    why="Native code that doesn't fit the image's libraries or the processor crashes in "
    "production too.",
    fix="Rebuild the native code for this image, without -march=native. After SIGKILL, give the "
    "check more memory.",
)
HUNG = Code(
    "probe-hung",
    what="A required import or command didn't end within the time limit.",
    why="It may wait for a network or a device, which probes don't have, or never let the process "
    "exit.",
    fix="See where it waits. If it is only slow, raise [probe] timeout.",
)
CODES = (IMPORT_FAILED, COMMAND_FAILED, TRIAL_FAILED, CRASHED, HUNG)

_FAILED = {"import": IMPORT_FAILED, "command": COMMAND_FAILED, "jit": TRIAL_FAILED}
_CHECKS = {"import": "import", "command": "command", "jit": "toolkit"}
# By Linux's numbers. A shell or a container reports these as 128 + the number.
_FATAL_SIGNALS = {4: "SIGILL", 5: "SIGTRAP", 6: "SIGABRT", 7: "SIGBUS", 8: "SIGFPE", 11: "SIGSEGV"}
_STACK_FRAME = re.compile(r'File "([^<"][^"]*)", line (\d+)')
_DUMP_LINE = re.compile(
    r"(Fatal Python error|Timeout \(|(Current t|T)hread 0x|Stack \(|Extension modules:"
    r"|Current thread's C stack|\s+(File \".*\", line \d+ in |Binary file |<no Python frame>))"
)
_EXCEPTION = re.compile(r"[\w.]+(Error|Exception)\b")
_ERROR_LINE = re.compile(r"error|cannot|can't|not found|denied|no such|undefined", re.IGNORECASE)
_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_SHOWN_LINES = 6
_LINE_WIDTH = 400

# By what the program's error, or the name of its signal, holds.
_HINTS = (
    ("No module named", "install the package that provides it, or the extra that brings it in"),
    ("is an empty folder", "its install failed or was removed; install it again"),
    ("cannot import name", "the two packages' versions don't fit; pin a pair that does"),
    ("cannot open shared object", "install it, or list it under [host] if the host mounts it"),
    ("undefined symbol", "rebuild it against the libraries in the image"),
    ("Permission denied", "make that path usable by this user, or point the cache elsewhere"),
    ("Read-only file system", "point the cache at a folder that is writable at run time"),
    ("getpwuid", "set ENV USER, which Python reads when the UID has no passwd entry"),
    ("No username set", "set ENV USER, which Python reads when the UID has no passwd entry"),
    ("SIGILL", "it was built for a newer processor; rebuild it without -march=native"),
    ("SIGKILL", "give the check more memory"),
)
_AT_EXIT_HINT = "a destructor, thread or atexit handler is at fault; see the output"
_CODE_HINTS = {
    CRASHED: "native code is at fault; see whether it was built for this image's libraries",
    HUNG: "probes have no network and no device; if it is only slow, raise [probe] timeout",
}
_DEFAULT_HINT = "run it in the image; if it needs a setting to do without a device, use [probe] env"


def diagnose(probe: Probe, outcome: Outcome, timeout: float) -> Breakage | None:
    marks: dict[str, list[str]] = {}
    lines = []
    for line in _TERMINAL_CODE.sub("", outcome.output).splitlines():
        if line.startswith(MARK):
            key, _, value = line[len(MARK) :].strip().partition(" ")
            marks.setdefault(key, []).append(value)
        elif line.strip() and not _DUMP_LINE.match(line):
            lines.append(line[:_LINE_WIDTH])
    finished = "imported" in marks
    if outcome.status == 0 and (finished or probe.kind != "import"):
        return None

    when = " at exit" if finished else ""
    where = marks.get("frame", [])[-1:]
    error, shown = "", lines[-_SHOWN_LINES:]
    code, exception, signal_name = _FAILED[probe.kind], "", _signal_name(outcome.status or 0)
    if "error" in marks:
        exception = marks.get("exception", [""])[0]
        error, shown = marks["error"][0][:_LINE_WIDTH], []
        what = f"fails: {error}"
    elif outcome.status is None:
        code = HUNG
        what, where = f"hangs{when}: no end after {timeout:g} s", _innermost(outcome.output)
    elif signal_name:
        code = CRASHED
        what, where = f"crashes{when}: {signal_name}", _innermost(outcome.output)
    elif probe.kind == "import" and (finished or not outcome.status):
        what = f"fails at exit with status {outcome.status}" if finished else "ends the process"
    else:
        error = _last_error(lines)
        exception = found[0] if (found := _EXCEPTION.match(error)) else ""
        what = f"fails with status {outcome.status}" + (f": {error}" if error else "")

    causes = marks.get("cause", [])
    details = [("at", place) for place in where] + [("caused by", cause) for cause in causes[-1:]]
    details += [("output", line) for line in shown if line.strip() != error]
    evidence = "\n".join([*marks.get("error", [error]), *causes])
    finding = Finding(
        _CHECKS[probe.kind],
        Severity.ERROR,
        probe.path,
        f"{probe.label} {what}",
        probe.hint or _hint(code, f"{signal_name or ''}\n{evidence}", at_exit=finished),
        chain=probe.chain,
        details=tuple(details),
        # Other probes that die of the same exception are merged into this one.
        symptoms=(error,) if _EXCEPTION.match(error) and error.count(" ") > 1 else (),
        code=code.name,
        package=probe.package,
    )
    return Breakage(finding, evidence, exception)


def _hint(code: Code, signs: str, at_exit: bool) -> str:
    for sign, hint in _HINTS:
        if sign in signs:
            return hint
    return _AT_EXIT_HINT if at_exit else _CODE_HINTS.get(code, _DEFAULT_HINT)


def _signal_name(status: int) -> str | None:
    if status >= 0:
        return {**_FATAL_SIGNALS, 9: "SIGKILL"}.get(status - 128)
    return next((one.name for one in signal.Signals if one == -status), f"signal {-status}")


def _innermost(output: str) -> list[str]:
    """Where the fault handler saw the crashing thread, or else the main one, which it puts last."""
    stacks = output.split("most recent call first")
    current = [after for before, after in pairwise(stacks) if "Current thread" in before[-80:]]
    frame = _STACK_FRAME.search((current or stacks[1:] or [""])[-1])
    return [f"{frame[1]}:{frame[2]}"] if frame else []


def _last_error(lines: list[str]) -> str:
    """The line that says most about a command's failure."""
    exceptions = [line for line in lines if _EXCEPTION.match(line)]
    # A compiler's first complaint is the cause, and its last a summary.
    complaints = [line for line in lines[-20:] if _ERROR_LINE.search(line)]
    return next(iter(exceptions[-1:] or complaints or lines[-1:]), "").strip()
