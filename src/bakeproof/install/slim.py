"""Makes freshly installed wheels smaller without changing what they load or do."""

import filecmp
import mmap
import shutil
import struct
import subprocess
from collections.abc import Iterable
from pathlib import Path

from bakeproof.pyenv.record import parse_record, update_record

_WORTH_STRIPPING = 1 << 20
_WORTH_LINKING = 1 << 16
# NVIDIA's licence lets its binaries be passed on only unmodified.
_NVIDIA = ("nvidia", "cuda_", "nccl", "pynvvideocodec")
_ELF64_LSB = b"\x7fELF\x02\x01"
_PT_LOAD = 1


def shrink(records: Iterable[Path]) -> None:
    """Drop debug sections, and store identical files once. Every RECORD stays true."""
    first_copy: dict[str, Path] = {}
    for record in records:
        stripped = [file for file, _ in _files(record, _WORTH_STRIPPING) if _strip(record, file)]
        if stripped:
            update_record(record, stripped)
        for file, digest in _files(record, _WORTH_LINKING):
            _link(first_copy.setdefault(digest, file), file)


def _files(record: Path, at_least: int) -> list[tuple[Path, str]]:
    entries = parse_record(record.read_bytes()).entries
    site = record.parent.parent
    return [(site / e.path, e.digest) for e in entries if (e.size or 0) >= at_least]


def _link(original: Path, copy: Path) -> None:
    if original.samefile(copy) or original.stat().st_mode != copy.stat().st_mode:
        return
    if filecmp.cmp(original, copy, shallow=False):
        copy.unlink()
        copy.hardlink_to(original)


def _strip(record: Path, file: Path) -> bool:
    if record.parent.name.lower().startswith(_NVIDIA) or "nvidia" in file.parts:
        return False
    if not shutil.which("strip") or _debug_bytes(file) < file.stat().st_size / 100:
        return False
    slimmer = file.with_name(f"{file.name}.stripped")
    # Symbol tables stay, so a backtrace still names its functions.
    result = subprocess.run(["strip", "--strip-debug", "-o", slimmer, file], capture_output=True)
    # strip can damage a file that patchelf has edited, as it has many in wheels.
    if result.returncode or _loaded_image(slimmer) != _loaded_image(file):
        slimmer.unlink(missing_ok=True)
        return False
    shutil.copymode(file, slimmer)
    slimmer.replace(file)
    return True


def _debug_bytes(file: Path) -> int:
    with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, prot=mmap.PROT_READ) as data:
        if data[: len(_ELF64_LSB)] != _ELF64_LSB:
            return 0
        try:
            table, entry_size, count, names_index = struct.unpack_from("<40xQ10xHHH", data)
            sections = [
                struct.unpack_from("<I20xQQ", data, table + index * entry_size)
                for index in range(count)
            ]
            names = sections[names_index][1]
        except (struct.error, IndexError):
            return 0
        sizes = ((names + name, size) for name, _, size in sections)
        return sum(size for at, size in sizes if data[at : at + 7] == b".debug_")


def _loaded_image(file: Path) -> list[tuple[int, ...]]:
    """What the loader would map: each segment's place, rights and a hash of its content."""
    with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, prot=mmap.PROT_READ) as data:
        table, entry_size, count = struct.unpack_from("<32xQ14xHH", data)
        segments: list[tuple[int, ...]] = []
        for index in range(count):
            kind, flags, offset, address, size, memory = struct.unpack_from(
                "<IIQQ8xQQ", data, table + index * entry_size
            )
            if kind == _PT_LOAD:
                # The file's header says where the section table is, and that moves.
                content = hash(data[max(offset, 64) : offset + size])
                segments.append(
                    (flags, address, (address - offset) % mmap.PAGESIZE, memory, content)
                )
        return segments
