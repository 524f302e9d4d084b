"""A distribution's RECORD: the list of installed files with their hashes and sizes."""

import base64
import csv
import hashlib
import io
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from bakeproof.core.atomic import write_file

MAX_RECORD_BYTES = 64 << 20
_HASHES = frozenset(hashlib.algorithms_guaranteed) - {"shake_128", "shake_256"}


class RecordEntry(NamedTuple):
    """One row. `path` is as written: usually relative to the folder that holds the dist-info."""

    path: str
    digest: str  # "sha256=...", or empty where none is recorded
    size: int | None


class Record(NamedTuple):
    entries: tuple[RecordEntry, ...]
    damaged_lines: tuple[int, ...]


def parse_record(data: bytes) -> Record:
    """Read every row that makes sense, and give the line numbers of those that don't."""
    entries, damaged = [], []
    for number, line in enumerate(_decode(data).split("\n"), start=1):
        line = line.rstrip("\r")
        if not line:
            continue
        entry = _parse_row(line)
        if entry is None:
            damaged.append(number)
        else:
            entries.append(entry)
    return Record(tuple(entries), tuple(damaged))


def file_digest(file: str | Path, algorithm: str = "sha256") -> str:
    """A file's hash in RECORD's notation."""
    hasher = hashlib.new(algorithm)
    with open(file, "rb") as stream:
        while block := stream.read(1 << 20):
            hasher.update(block)
    return _notation(algorithm, hasher.digest())


def normal_digest(digest: str) -> str | None:
    """`digest` as `file_digest` would write it, or None if it can't be compared.

    Some installers pad the base64, and some write hexadecimal.
    """
    algorithm, _, value = digest.partition("=")
    if algorithm not in _HASHES or not value:
        return None
    if len(value) == 2 * hashlib.new(algorithm).digest_size:
        try:
            return _notation(algorithm, bytes.fromhex(value))
        except ValueError:
            return None
    return f"{algorithm}={value.rstrip('=').replace('+', '-').replace('/', '_')}"


def updated_record(
    record_file: Path,
    changed: Iterable[Path],
    removed: Iterable[Path] = (),
    *,
    drafts: Mapping[Path, Path] | None = None,
    locate: Callable[[str], str] = os.path.realpath,
) -> bytes:
    """The content of `record_file` with true rows for `changed`, and none for `removed`.

    A changed file that isn't listed yet gets a new row. All other rows stay byte for byte.
    `drafts` holds the new content of changed files that are still to be replaced. `locate` follows
    the links in a path, and says where it is on this machine.
    """
    site = str(record_file.parent.parent)
    real_folders: dict[str, str] = {}

    def identity(path: str) -> str:
        folder, name = os.path.split(path)
        if folder not in real_folders:
            real_folders[folder] = locate(folder)
        return os.path.join(real_folders[folder], name)

    dropped = {identity(str(path)) for path in removed}
    fresh = {identity(str(path)) for path in changed} - dropped
    unlisted = set(fresh)
    content = {identity(str(path)): str(draft) for path, draft in (drafts or {}).items()}
    text = _decode(Path(locate(str(record_file))).read_bytes())
    newline = "\r\n" if "\r\n" in text else "\n"
    lines = []
    for line in text.split("\n"):
        line = line.rstrip("\r")
        entry = _parse_row(line)
        file = identity(os.path.join(site, entry.path)) if entry else None
        if entry and file in fresh:
            unlisted.discard(file)
            lines.append(_true_row(entry.path, content.get(file, file)))
        elif line and file not in dropped:
            lines.append(line)
    for file in sorted(unlisted):
        lines.append(_true_row(os.path.relpath(file, locate(site)), content.get(file, file)))
    return "".join(line + newline for line in lines).encode("utf-8", "surrogateescape")


def update_record(record_file: Path, changed: Iterable[Path], removed: Iterable[Path] = ()) -> None:
    """Replace `record_file` with `updated_record(...)` in one step."""
    write_file(record_file, updated_record(record_file, changed, removed))


def _decode(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape").removeprefix("\ufeff")


def _notation(algorithm: str, digest: bytes) -> str:
    return f"{algorithm}={base64.urlsafe_b64encode(digest).rstrip(b'=').decode()}"


def _parse_row(line: str) -> RecordEntry | None:
    if "\0" in line:
        return None
    if line.startswith('"'):
        try:
            fields = next(csv.reader([line], strict=True))
        except csv.Error:
            return None
    else:
        # From the right, since some build tools leave a comma in a path unquoted.
        fields = line.rsplit(",", 2)
    if len(fields) != 3 or not fields[0]:
        return None
    path, digest, size = fields
    if size and not (size.isascii() and size.isdigit() and len(size) < 20):
        return None
    return RecordEntry(path, digest, int(size) if size else None)


def _true_row(listed_as: str, file: str) -> str:
    row = io.StringIO()
    csv.writer(row, lineterminator="").writerow(
        [listed_as, file_digest(file), os.path.getsize(file)]
    )
    return row.getvalue()
