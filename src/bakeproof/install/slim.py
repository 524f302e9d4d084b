"""Makes freshly installed wheels smaller without changing what they load or do."""

import contextlib
import filecmp
import mmap
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from bakeproof.core.atomic import draft_of
from bakeproof.elf.header import (
    MAGIC,
    MAX_HEADER_BYTES,
    PT_LOAD,
    DamagedElf,
    is_elf,
    parse_header,
    program_headers,
    section_headers,
)
from bakeproof.pyenv.record import parse_record, update_record

_WORTH_STRIPPING = 1 << 20
_WORTH_LINKING = 1 << 16
# NVIDIA's licence lets its binaries be passed on only unmodified.
_NVIDIA = ("nvidia", "cuda_", "nccl", "pynvvideocodec")


def drop(records: Sequence[Path], patterns: Iterable[str]) -> None:
    """Delete the files that match, and their rows in RECORD. NVIDIA's wheels stay whole."""
    for pattern in patterns:
        count = 0
        for record in (record for record in records if not _is_nvidias(record)):
            entries = parse_record(record.read_bytes()).entries
            files = [record.parent.parent / e.path for e in entries if fnmatchcase(e.path, pattern)]
            if files:
                update_record(record, [], removed=files)
            for file in files:
                file.unlink()
                with contextlib.suppress(OSError):  # which it raises at the first that isn't empty
                    os.removedirs(file.parent)
            count += len(files)
        print(f"left out {count} files: {pattern}", file=sys.stderr)


def shrink(records: Iterable[Path]) -> None:
    """Drop debug sections, and store identical data files once. Every RECORD stays true."""
    first_copy: dict[str, Path] = {}
    for record in records:
        stripped = [file for file, _ in _files(record, _WORTH_STRIPPING) if _strip(record, file)]
        if stripped:
            update_record(record, stripped)
        for file, digest in _files(record, _WORTH_LINKING):
            if not _is_binary(file):
                _link(first_copy.setdefault(digest, file), file)


def _files(record: Path, at_least: int) -> list[tuple[Path, str]]:
    entries = parse_record(record.read_bytes()).entries
    site = record.parent.parent
    return [(site / e.path, e.digest) for e in entries if (e.size or 0) >= at_least]


def _is_binary(file: Path) -> bool:
    """The loader takes two links to one file for one library, with one state and one $ORIGIN."""
    with file.open("rb") as stream:
        return is_elf(stream.read(len(MAGIC)))


def _link(original: Path, copy: Path) -> None:
    if original.samefile(copy) or original.stat().st_mode != copy.stat().st_mode:
        return
    if filecmp.cmp(original, copy, shallow=False):
        copy.unlink()
        copy.hardlink_to(original)


def _is_nvidias(record: Path) -> bool:
    return record.parent.name.lower().startswith(_NVIDIA)


def _strip(record: Path, file: Path) -> bool:
    if _is_nvidias(record) or "nvidia" in file.parts:
        return False
    if not shutil.which("strip") or _debug_bytes(file) < file.stat().st_size / 100:
        return False
    with draft_of(file) as slimmer:
        # Symbol tables stay, so a backtrace still names its functions.
        command = ["strip", "--strip-debug", "-o", str(slimmer), str(file)]
        if subprocess.run(command, capture_output=True).returncode:
            return False
        if not _loads_the_same(file, slimmer):
            return False
        shutil.copymode(file, slimmer)
        slimmer.replace(file)
    return True


def _debug_bytes(file: Path) -> int:
    with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, prot=mmap.PROT_READ) as data:
        if data[: len(MAGIC)] != MAGIC:
            return 0
        try:
            header = parse_header(data)
            sections = section_headers(data, header)
            names = sections[header.names_section].offset
        except (DamagedElf, IndexError):
            return 0
        if (header.bits, header.order) != (64, "<"):  # for a device, not for this machine's strip
            return 0
        sizes = ((names + section.name, section.size) for section in sections)
        return sum(size for at, size in sizes if data[at : at + 7] == b".debug_")


def _loads_the_same(original: Path, stripped: Path) -> bool:
    """strip can damage a file that patchelf has edited, as it has many in wheels."""
    try:
        return _loaded_image(stripped) == _loaded_image(original)
    except DamagedElf:
        return False


def _loaded_image(file: Path) -> list[tuple[int, ...]]:
    """What the loader would map: each segment's place, rights and a hash of its content."""
    with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, prot=mmap.PROT_READ) as data:
        segments: list[tuple[int, ...]] = []
        for kind, flags, offset, address, size, memory in program_headers(data, parse_header(data)):
            if kind == PT_LOAD:
                # The file's header says where the section table is, and that moves.
                content = hash(data[max(offset, MAX_HEADER_BYTES) : offset + size])
                segments.append(
                    (flags, address, (address - offset) % mmap.PAGESIZE, memory, content)
                )
        return segments
