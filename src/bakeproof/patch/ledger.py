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


@dataclass(frozen=True)
class Entry:
    distribution: str
    version: str
    name: str
    status: str
    sha256: str
    description: str
    files: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        return f"{self.distribution}/{self.name}"

    @property
    def carried(self) -> bool:
        return self.status in (APPLIED, PRESENT)


@dataclass(frozen=True)
class Ledger:
    python: str
    patches: tuple[Entry, ...]
    # Each patched file's hash after the whole series, or None for one that it deleted.
    files: Mapping[str, str | None]

    @property
    def carried(self) -> tuple[Entry, ...]:
        return tuple(entry for entry in self.patches if entry.carried)

    def to_bytes(self) -> bytes:
        document = {
            "schema": 1,
            "python": self.python,
            "patches": [asdict(entry) for entry in self.patches],
            "files": dict(sorted(self.files.items())),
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
    )


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{value!r} is not a string")
    return value
