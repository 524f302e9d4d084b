"""Reads a server's record: what went wrong, and whether the image is to blame."""

import ast
import builtins
import enum
import json
from collections import Counter
from dataclasses import dataclass, replace

from bakeproof.check.image.subject import Subject
from bakeproof.check.probes.advice import absent_data
from bakeproof.check.probes.device_evidence import (
    device_evidence,
    is_standard,
    statements_at,
)
from bakeproof.check.servers.record import Record
from bakeproof.profiles.packages import DEVICE_PROGRAMS
from bakeproof.run.raised import (
    LOAD_ERRORS,
    MISTAKES,
    Frame,
    Raised,
    parse_stack,
    parse_traceback,
    read_raised,
    signal_name,
    steady,
)
from bakeproof.standins.hook import any_server, events, failures

# With no network, only something on loopback can refuse a connection.
_REFUSALS = ("ConnectionRefusedError", "ConnectionResetError")
_CONNECTION_ERRORS = (*_REFUSALS, "gaierror", "TimeoutError")
_NO_ROUTE = ("OSError: [Errno 101]", "OSError: [Errno 113]")  # by Linux's numbers
_FILE_ERRORS = ("FileNotFoundError", "PermissionError", "IsADirectoryError", "NotADirectoryError")
_LOGIC_ERRORS = (*MISTAKES, "KeyError", "IndexError", "ZeroDivisionError", "AssertionError")
_GENERAL_ERRORS = ("ValueError", "RuntimeError")
_INTERRUPTIONS = ("KeyboardInterrupt", "SystemExit", "CancelledError", "BrokenPipeError")
_SETTINGS_READERS = ("/pydantic_settings/", "/pydantic/env_settings.py", "/starlette/config.py")
_CLUSTER_DOMAINS = (".local", ".svc", ".internal")
# What a shell ends with when it can't run a command, or can't find it; and the loader too.
_CANNOT_RUN = (126, 127)
_REAL_REQUEST = "a real request or a model, perhaps"
_USAGE = 2  # what argparse, click and most other parsers of arguments end with


class Blame(enum.Enum):
    IMAGE = enum.auto()
    DOWNLOAD = enum.auto()
    # An argument, a setting, a mounted file, a device or another service.
    DEPLOYMENT = enum.auto()


@dataclass(frozen=True)
class Cause:
    blame: Blame
    what: str  # completes a sentence whose subject is the server
    wants: str = ""  # what it lacks, unless the image is to blame
    raised: Raised | None = None
    details: tuple[tuple[str, str], ...] = ()


def find_cause(subject: Subject, record: Record) -> Cause | None:
    """The gravest thing that went wrong. Among equals the choice doesn't hang on timing."""
    exceptions = [*_exceptions(record), *_failed_self_checks(subject, record)]
    causes = [_from_exception(subject, record, *one) for one in exceptions]
    if record.seen.crashes and not any(cause.blame is Blame.IMAGE for cause in causes):
        stack = min(stack for _, stack in record.seen.crashes)
        name = signal_name(record.seen.status) or stack.strip().partition("\n")[0]
        places = tuple(("at", one.place) for one in parse_stack(stack) if one.file[0] != "<")[-1:]
        causes.append(_crash(record, f"crashes: {name}", places))
    if not causes and record.seen.status:
        causes.append(_from_status(subject, record))
    return min(causes, key=lambda cause: (cause.blame.value, cause.what), default=None)


def route_causes(subject: Subject, record: Record) -> list[Cause]:
    """One for each listed route that failed. The image is to blame only where no input could be."""
    causes = []
    for request, status, failure in record.routes:
        if failure:
            raised = _root(read_raised(json.loads(failure)))
            cause = _from_exception(subject, record, raised, f"on {request}")
            is_made_up = not request.startswith("GET ") or "?" in request
            if cause.blame is Blame.IMAGE and not _fails_for_any_input(subject, raised, is_made_up):
                cause = replace(cause, blame=Blame.DEPLOYMENT, wants=_REAL_REQUEST)
            causes.append(cause)
        elif not 0 < status < 500:
            what = f"answers {request} with status {status}" if status else f"ignores {request}"
            causes.append(Cause(Blame.DEPLOYMENT, what, _REAL_REQUEST))
    return causes


def _failed_self_checks(subject: Subject, record: Record) -> list[tuple[Raised, str]]:
    """A server that asks itself at its start may stop at a failed reply, and not say why."""
    if not record.seen.status:
        return []
    failed = (one for one in record.seen.exceptions if one.how == failures.FAILED_REQUEST)
    roots = (_root(one.raised) for one in failed)
    return [(one, "on a request") for one in roots if _fails_for_any_input(subject, one)]


def _fails_for_any_input(subject: Subject, raised: Raised, is_input_made_up: bool = False) -> bool:
    if raised.type in LOAD_ERRORS or absent_data(raised):
        return True
    if raised.type not in MISTAKES or not raised.frames:
        return False
    owner, about = map(subject.package_of, (raised.frames[-1].file, raised.about))
    is_misfit = raised.type == "AttributeError" and about not in ("", owner)
    # The image's own code may only lack the model that a deployment mounts.
    return bool(owner) and (is_misfit or not is_input_made_up)


def _exceptions(record: Record) -> list[tuple[Raised, str]]:
    """Those that ended a process or a thread or failed a request, each with when it came."""
    failed = next((path for path, status in record.replies if status >= 500), None)
    on_requests, in_threads = [], []
    # By process: the exception that ended it, and the last that it caught and showed.
    fatal: dict[int, Raised] = {}
    shown: dict[int, Raised] = {}
    for noted in record.seen.exceptions:
        index, pid, how, raised = noted.index, noted.pid, noted.how, _root(noted.raised)
        if raised.type in _INTERRUPTIONS:
            continue
        if pid != record.seen.pid and record.seen.status != 1 and _is_trial(raised):
            continue
        if index >= record.events_before_requests and record.replies:
            # What a server of another protocol makes of an HTTP request is no fault of its own.
            is_its_own = failed and index >= record.events_before_last_request
            if is_its_own or any(frame.file.endswith("/http/server.py") for frame in raised.frames):
                on_requests.append((raised, f"on GET {failed or record.replies[-1][0]}"))
        elif how == any_server.ENDED_THREAD:
            in_threads.append((raised, "in a thread"))
        elif how == failures.ENDED_PROCESS or _ended_worker(raised):
            fatal[pid] = raised
        elif pid not in record.seen.running:
            shown[pid] = raised
    return [*on_requests, *in_threads, *_deaths(record, fatal, shown)]


def _root(raised: Raised) -> Raised:
    """A mistake in the code that handles a failed connection is a fault of its own."""
    mistakes = [link for link in raised.chain if link.type in _LOGIC_ERRORS]
    return mistakes[-1] if mistakes and raised.root.type in _CONNECTION_ERRORS else raised.root


def _deaths(
    record: Record, fatal: dict[int, Raised], shown: dict[int, Raised]
) -> list[tuple[Raised, str]]:
    # A parent only repeats that its child died.
    deaths = [raised for pid, raised in fatal.items() if pid != record.seen.pid]
    deaths = deaths or list(fatal.values())
    # An exception that was only shown may have been survived.
    if not deaths and record.seen.status is None:
        counts = Counter(raised.summary for raised in shown.values())
        deaths = [raised for raised in shown.values() if counts[raised.summary] > 1]
    elif not deaths and record.seen.status not in (0, _USAGE) and not record.seen.crashes:
        deaths = list(shown.values())
    return [(raised, "at start" if record.seen.status else "in a worker") for raised in deaths]


def _ended_worker(raised: Raised) -> bool:
    return any(frame.function == "_bootstrap" for frame in raised.frames[:1])


def _is_trial(raised: Raised) -> bool:
    """Whether it ended a start-up script's own test, such as `python -c "import x" || ...`."""
    files = [frame.file for frame in raised.frames]
    is_worker = any("/multiprocessing/" in file for file in files)
    return files[:1] in (["<string>"], ["<stdin>"]) and not is_worker


def _from_exception(subject: Subject, record: Record, raised: Raised, when: str) -> Cause:
    cause = Cause(Blame.IMAGE, f"fails {when}: {raised.summary}", raised=raised)
    if device := device_evidence(subject, raised):
        return replace(cause, blame=Blame.DEPLOYMENT, wants=f"a device ({device})")
    if raised.type in LOAD_ERRORS:
        return cause
    if raised.type not in _LOGIC_ERRORS:
        if _is_from_other_host(subject, record, raised):
            return _for_network(record, cause)
        if _is_from_refusal(subject, record, raised):
            return replace(cause, blame=Blame.DEPLOYMENT, wants="another service")
    if wants := _wanted_input(subject, record, raised):
        return replace(cause, blame=Blame.DEPLOYMENT, wants=wants)
    return cause


def _is_from_other_host(subject: Subject, record: Record, raised: Raised) -> bool:
    """Whether it came of asking for another host. The server may have survived that."""
    has_no_route = any(link.text.startswith(_NO_ROUTE) for link in raised.chain)
    if has_no_route or raised.has("gaierror"):
        return True
    if raised.has(*_REFUSALS) or raised.type in _FILE_ERRORS:
        return False
    # A client may give up later, with an exception of its own. Native code's come as any type.
    package = subject.package_of(raised.frames[-1].file) if raised.frames else ""
    is_a_client_s = bool(package) and not hasattr(builtins, raised.type)
    return _native_attempts(record) or (is_a_client_s and bool(_texts(record, events.CONTACTED)))


def _is_from_refusal(subject: Subject, record: Record, raised: Raised) -> bool:
    """Whether the code that raised is the code whose connection was refused."""
    if raised.has(*_CONNECTION_ERRORS):
        return True
    own = [frame for frame in raised.frames if not is_standard(subject, frame)]
    if not (record.refused_connections and own):
        return False
    package, attempts = subject.package_of(own[-1].file), _texts(record, any_server.CONNECTS)
    if record.refused_connections > len(attempts):
        # Native code's has no stack. Its client is a package, with exceptions of its own.
        return bool(package) and raised.type not in _GENERAL_ERRORS
    tries = 0
    for attempt in attempts:
        calls = [Frame(file, 0, function) for file, function in json.loads(attempt)]
        calls = [call for call in calls if not is_standard(subject, call)]
        if package and calls and subject.package_of(calls[-1].file) == package:
            return True  # a client, which may connect in a thread
        tries += replace(own[-1], line=0) in calls
    # It waited for a service, and then chose to stop.
    return min(tries, record.refused_connections) > 1 and _is_raise(subject, own[-1])


def _is_raise(subject: Subject, frame: Frame) -> bool:
    return any(isinstance(one, ast.Raise) for one in statements_at(subject, frame)[-1:])


def _texts(record: Record, kind: str) -> list[str]:
    """With their repeats."""
    return [event.text for event in record.seen.events if event.kind == kind]


def _native_attempts(record: Record) -> bool:
    explained = len(_texts(record, any_server.OWN_ADDRESS)) + len(_texts(record, events.CONTACTED))
    return record.unroutable_connections > explained


def _for_network(record: Record, cause: Cause) -> Cause:
    hosts = sorted(set(_texts(record, events.CONTACTED)))
    public = [host for host in hosts if _is_public(host)]
    if public or (_native_attempts(record) and not hosts):
        source = ", ".join(public) or "a host that native code looked up"
        return replace(cause, blame=Blame.DOWNLOAD, wants=f"a download from {source}")
    where = f" at {', '.join(hosts)}" if hosts else ""
    return replace(cause, blame=Blame.DEPLOYMENT, wants=f"another service{where}")


def _is_public(host: str) -> bool:
    is_address = ":" in host or host.replace(".", "").isdigit()
    return "." in host and not is_address and not host.endswith(_CLUSTER_DOMAINS)


def _wanted_input(subject: Subject, record: Record, raised: Raised) -> str:
    own = [frame for frame in raised.frames if not is_standard(subject, frame)]
    if not own or raised.type == "NameError":
        return ""
    innermost = raised.frames[-1]
    if raised.type == "KeyError" and innermost.file.endswith(("<frozen os>", "/os.py")):
        return "a setting"
    if any(part in frame.file for frame in own for part in _SETTINGS_READERS):
        return "a setting"
    if raised.type == "EOFError":
        return "input"
    if raised.type in ("IndexError", "ValueError") and _reads_arguments(subject, own[-1]):
        return "an argument"
    if raised.type == "FileNotFoundError" and not innermost.file.endswith("/subprocess.py"):
        return "" if "-packages/" in raised.summary else "a file that may be mounted"
    # The image's own script stopped, or tripped over None, after it found a variable unset.
    scripts = {frame.file for frame in own if not subject.package_of(frame.file)}
    is_deliberate = _is_deliberate(subject, own[-1])
    unset = set()
    for text in record.seen.texts(any_server.UNSET):
        name, _, reader = text.partition(" ")
        file, _, function = reader.rpartition(":")
        # A package reads many variables that have nothing to do with what it raises elsewhere.
        is_its_reason = function in (own[-1].function, "<module>") or name in raised.summary
        if file in scripts or (is_deliberate and file == own[-1].file and is_its_reason):
            unset.add(name)
    if unset and (is_deliberate or "None" in raised.summary):
        return f"a setting ({', '.join(sorted(unset))})"
    return ""


def _reads_arguments(subject: Subject, frame: Frame) -> bool:
    nodes = (node for one in statements_at(subject, frame)[-1:] for node in ast.walk(one))
    return any(isinstance(node, ast.Attribute) and node.attr == "argv" for node in nodes)


def _is_deliberate(subject: Subject, frame: Frame) -> bool:
    """An `assert`, or a `raise` under a condition."""
    match statements_at(subject, frame):
        case [*_, ast.Assert()] | [*_, ast.If(), ast.Raise()]:
            return True
    return False


def _crash(record: Record, what: str, details: tuple[tuple[str, str], ...] = ()) -> Cause:
    cause = Cause(Blame.IMAGE, what, details=(*details, *_last_words(record)))
    # Rust and C++ abort on an error that nothing handles, such as a failed download.
    if signal_name(record.seen.status) == "SIGABRT" and _native_attempts(record):
        return _for_network(record, cause)
    return cause


def _from_status(subject: Subject, record: Record) -> Cause:
    name = signal_name(record.seen.status)
    if name and name not in ("SIGKILL", "SIGTERM", "SIGINT"):
        return _crash(record, f"crashes: {name}")
    # A Python that was started with -I, or from outside, has no hook.
    raised = None if record.seen.events else parse_traceback(record.seen.output)
    if raised and record.seen.status == 1:
        return _from_exception(subject, record, raised, "at start")
    what = f"is ended by {name}" if name else f"ends with status {record.seen.status}"
    cause = Cause(
        Blame.DEPLOYMENT, what, "an argument or a setting, perhaps", None, _last_words(record)
    )
    if record.seen.status in _CANNOT_RUN:
        last_line = steady(record.seen.output.strip().rpartition("\n")[2])
        if any(name in last_line for name in (*DEVICE_PROGRAMS, *subject.contract.host_libraries)):
            return replace(cause, wants="a device's driver")
        return Cause(Blame.IMAGE, f"{what}: {last_line}")
    has_asked = _texts(record, events.CONTACTED) or _native_attempts(record)
    if record.seen.status != _USAGE and (has_asked or record.refused_connections):
        return _for_network(record, cause)
    return cause


def _last_words(record: Record) -> tuple[tuple[str, str], ...]:
    lines = filter(None, map(steady, record.seen.output.splitlines()))
    return tuple(("output", line) for line in lines)[-4:]
