"""The header of an ELF file, and the two tables that it points to.

The wheel layers depend on this file, so it imports nothing else from bakeproof.
"""

import mmap
import struct
from typing import NamedTuple

MAGIC = b"\x7fELF"
MAX_HEADER_BYTES = 64
PT_LOAD = 1


class DamagedElf(Exception):
    """The file starts like an ELF file, but the loader couldn't use it."""


class Header(NamedTuple):
    bits: int
    order: str  # "<" or ">", as `struct` spells byte order
    file_type: int
    machine: int  # e_machine; `core.architectures` has the names
    program_table: int
    section_table: int
    program_entry_size: int
    program_count: int
    section_entry_size: int
    section_count: int
    names_section: int


class ProgramHeader(NamedTuple):
    kind: int
    flags: int
    offset: int
    address: int
    file_size: int
    memory_size: int


class SectionHeader(NamedTuple):
    name: int  # an offset into the section of names
    offset: int
    size: int


def is_elf(start: bytes | None) -> bool:
    """Whether a file that starts with these bytes claims to be ELF."""
    return start is not None and start.startswith(MAGIC)


def parse_header(data: bytes | mmap.mmap) -> Header:
    """`data` is a file that `is_elf`, or its first MAX_HEADER_BYTES."""
    if len(data) < 16 or data[4] not in (1, 2) or data[5] not in (1, 2):
        raise DamagedElf("its ELF header is cut short or invalid")
    bits = 32 * data[4]
    order = "<" if data[5] == 1 else ">"
    layout = order + ("16xHH12xQQ6x5H" if bits == 64 else "16xHH8xII6x5H")
    raw = _read(data, 0, struct.calcsize(layout), "ELF header")
    return Header(bits, order, *struct.unpack(layout, raw))


def program_headers(data: bytes | mmap.mmap, header: Header) -> list[ProgramHeader]:
    layout = header.order + ("IIQQ8xQQ8x" if header.bits == 64 else "III4xIII4x")
    if header.program_count and header.program_entry_size != struct.calcsize(layout):
        raise DamagedElf("its program headers have the wrong size")
    size = header.program_entry_size * header.program_count
    raw = _read(data, header.program_table, size, "program header table")
    rows = struct.iter_unpack(layout, raw)
    if header.bits == 64:
        return [ProgramHeader(*row) for row in rows]
    return [ProgramHeader(kind, flags, *place) for kind, *place, flags in rows]


def section_headers(data: bytes | mmap.mmap, header: Header) -> list[SectionHeader]:
    layout = header.order + ("I20xQQ24x" if header.bits == 64 else "I12xII16x")
    if header.section_count and header.section_entry_size != struct.calcsize(layout):
        raise DamagedElf("its section headers have the wrong size")
    size = header.section_entry_size * header.section_count
    raw = _read(data, header.section_table, size, "section header table")
    return [SectionHeader(*row) for row in struct.iter_unpack(layout, raw)]


def _read(data: bytes | mmap.mmap, offset: int, size: int, what: str) -> bytes:
    if offset + size > len(data):
        raise DamagedElf(f"its {what} lies past the end of the file")
    return data[offset : offset + size]
