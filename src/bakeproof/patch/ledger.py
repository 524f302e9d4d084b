"""The ledger: which patches an environment carries, and the hashes of the files they changed."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from bakeproof.core.errors import BakeproofError

APPLIED = "applied"
PRESENT = "present"  # the package already had the change
FIXED = "fixed"  # Fixed-In says that this version doesn't need it
UNCOVERED = "uncovered"  # left out, since nothing says whether this version needs it
DISABLED = "disabled"  # turned off, with a reason

# The two series of a distribution. Each has its own numbers, and the team's comes second.
BASE = "base"
TEAM = "team"


def in_series(series: str, name: str) -> str:
    """A name that can't be taken for that of the other series' patch."""
    return name if series == BASE else f"{series}/{name}"


@dataclass(frozen=True)
class Entry:
    distribution: str
    version: str
    name: str
    status: str
    sha256: str
    description: str
    files: tuple[str, ...] = ()
    series: str = BASE
    reason: str = ""  # why it is turned off

    @property
    def label(self) -> str:
        return in_series(self.series, f"{self.distribution}/{self.name}")

    @property
    def carried(self) -> bool:
        return self.status in (APPLIED, PRESENT)


@dataclass(frozen=True)
class LeftOut:
    """A patch file in a folder that the run didn't take."""

    distribution: str
    name: str
    reason: str
    installed: bool

    @property
    def label(self) -> str:
        return f"{self.distribution}/{self.name}"


@dataclass(frozen=True)
class Ledger:
    python: str
    patches: tuple[Entry, ...]
    # Each patched file's hash after the whole series, or None for one that it deleted.
    files: Mapping[str, str | None]
    left_out: tuple[LeftOut, ...] = ()

    def outcomes(self) -> list[tuple[str, str]]:
        """Each patch's label, and what became of it, in words."""
        words = {
            APPLIED: "applied",
            PRESENT: "already in the package",
            FIXED: "left out: this version has the fix",
            UNCOVERED: "left out: no range covers this version",
            DISABLED: "turned off: ",
        }
        return [
            *((e.label, words.get(e.status, e.status) + e.reason) for e in self.patches),
            *((one.label, f"left out: {one.reason}") for one in self.left_out),
        ]

    @property
    def carried(self) -> tuple[Entry, ...]:
        return tuple(entry for entry in self.patches if entry.carried)

    def to_bytes(self) -> bytes:
        document = {
            "schema": 1,
            "python": self.python,
            "patches": [asdict(entry) for entry in self.patches],
            "files": dict(sorted(self.files.items())),
            "left_out": [asdict(one) for one in self.left_out],
        }
        return (json.dumps(document, indent=1) + "\n").encode()


def parse_ledger(data: bytes) -> Ledger:
    try:
        document = json.loads(data)
        if document["schema"] != 1:
            raise BakeproofError(
                f"the patch ledger has schema {document['schema']}, and this bakeproof reads 1",
                fix="upgrade bakeproof",
            )
        return Ledger(
            _text(document["python"]),
            tuple(_entry(entry) for entry in document["patches"]),
            {path: digest and _text(digest) for path, digest in document["files"].items()},
            tuple(map(_left_out, document.get("left_out", ()))),
        )
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise BakeproofError(
            f"the patch ledger is damaged ({type(error).__name__}: {error})",
            fix="run `bakeproof patch apply` again, or rebuild the image",
        ) from error


def _entry(fields: Mapping[str, Any]) -> Entry:
    return Entry(
        distribution=_text(fields["distribution"]),
        version=_text(fields["version"]),
        name=_text(fields["name"]),
        status=_text(fields["status"]),
        sha256=_text(fields["sha256"]),
        description=_text(fields["description"]),
        files=tuple(map(_text, fields["files"])),
        series=_text(fields.get("series", BASE)),
        reason=_text(fields.get("reason", "")),
    )


def _left_out(fields: Mapping[str, Any]) -> LeftOut:
    distribution, name, reason = (_text(fields[key]) for key in ("distribution", "name", "reason"))
    return LeftOut(distribution, name, reason, bool(fields["installed"]))


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{value!r} is not a string")
    return value
