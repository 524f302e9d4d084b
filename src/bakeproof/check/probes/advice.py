"""Says which packages an exception went through, and what would mend it."""

import re
from itertools import pairwise

from bakeproof.check.image.subject import Subject
from bakeproof.check.probes.device_evidence import is_standard
from bakeproof.check.probes.tracebacks import Raised
from bakeproof.profiles.packages import SYSTEM_PACKAGES

_SHOWN_CALLS = 3
_LIBRARY = re.compile(r"(lib[\w.+-]+)'?: cannot open shared object")
# By what the program's error, or the name of its signal, holds. Only advice hangs on these.
_HINTS = (
    ("No module named", "install the package that provides it, or the extra that brings it in"),
    ("is an empty folder", "its install failed or was removed; install it again"),
    ("cannot open shared object", "install it, or list it under [host] if the host mounts it"),
    ("undefined symbol", "rebuild it against the libraries in the image"),
    ("Permission denied", "make that path usable by this user, or point the cache elsewhere"),
    ("Read-only file system", "point the cache at a folder that is writable at run time"),
    ("getpwuid", "set ENV USER, which Python reads when the UID has no passwd entry"),
    ("No username set", "set ENV USER, which Python reads when the UID has no passwd entry"),
    ("SIGILL", "it was built for a newer processor; rebuild it without -march=native"),
    ("SIGKILL", "give the check more memory"),
)


def describe_raised(subject: Subject, raised: Raised) -> list[tuple[str, str]]:
    details = [("at", f"{frame.file}:{frame.line}") for frame in raised.frames[-1:]]
    details += [("caused by", cause) for cause in raised.causes[-1:]]
    if packages := packages_of(subject, raised):
        details.append(("packages", ", ".join(_versioned(subject, name) for name in packages)))
    owned = [(name, f) for f in raised.frames if (name := subject.package_of(f.file))]
    calls = [
        f"{caller} imports {callee}"
        if frame.function == "<module>"
        else f"{caller} calls {callee}'s {frame.function}"
        for (caller, _), (callee, frame) in pairwise(owned)
        if caller != callee
    ]
    return details + [("through", call) for call in calls[-_SHOWN_CALLS:]]


def packages_of(subject: Subject, raised: Raised) -> list[str]:
    """Those in the traceback, by their last frames, then that of the object concerned."""
    files = [*(frame.file for frame in raised.frames), raised.about]
    return list(dict.fromkeys(filter(None, map(subject.package_of, reversed(files)))))[::-1]


def is_in_own_code(subject: Subject, raised: Raised) -> bool:
    """Whether it arose in a file that no distribution installed."""
    files = [frame.file for frame in raised.frames if not is_standard(subject, frame)]
    return bool(files) and files[-1].startswith("/") and not subject.package_of(files[-1])


def advise(subject: Subject, signs: str, raised: Raised | None, device: str = "") -> str:
    """`signs` is the error's text. Gives nothing where it knows no better than the caller."""
    if device:
        return "it wants a device; if a variable lets it do without one, set that in [probe] env"
    for library in _LIBRARY.findall(signs):
        for start, package in SYSTEM_PACKAGES.items():
            if library.startswith(start):
                return f"install {package} (Debian and Ubuntu), which holds {library}"
    for sign, hint in _HINTS:
        if sign in signs:
            return hint
    return _version_advice(subject, raised) if raised else ""


def _version_advice(subject: Subject, raised: Raised) -> str:
    if is_in_own_code(subject, raised):
        about = subject.package_of(raised.about)
        other = f", or take a {about} that it fits" if about else ""
        return f"mend the code at that line{other}"
    packages = packages_of(subject, raised)[-_SHOWN_CALLS:]
    names = [_versioned(subject, name) for name in packages]
    if len(names) > 1:
        return (
            f"{', '.join(names[:-1])} and {names[-1]} don't work together here; pin "
            f"an earlier {' or '.join(packages[1:])}, or upgrade {packages[0]}"
        )
    if names:
        return f"see which releases of its requirements {names[0]} was made for, or take another"
    return ""


def _versioned(subject: Subject, name: str) -> str:
    distribution = subject.python.distribution(name) if subject.python else None
    return f"{name} {distribution.version}" if distribution else name
