"""What NVIDIA GPUs a file holds code for, from the headers of its fatbins or of a cubin.

No payload is decompressed, so a library of a gigabyte costs a page for each entry.
"""

import mmap
import os
import stat
import struct
from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple

from bakeproof.elf.file import ElfFile
from bakeproof.elf.header import MAGIC, DamagedElf, section_headers

Kind = Literal["sm", "ptx", "lto"]

MAX_ENTRIES = 1 << 20
FATBIN_MAGIC = b"\x50\xed\x55\xba\x01\x00\x10\x00"  # with its version, and the header's size
_FATBIN = struct.Struct("<8xQ")
# Kind, header size, payload size, minor and major version, architecture, flags.
_ENTRY = struct.Struct("<H2xIQ8xHHI8xQ")
_KINDS: dict[int, Kind] = {1: "ptx", 2: "sm", 8: "lto"}
_ARCHITECTURE_SPECIFIC, _FAMILY_SPECIFIC = 1 << 20, 1 << 21
_LOADED_SECTION, _RELOCATABLE_SECTION = ".nv_fatbin", "__nv_relfatbin"
_EM_CUDA = 190


class Target(NamedTuple):
    """What one entry was compiled for."""

    kind: Kind  # machine code, PTX for the driver to compile, or input for a linker
    capability: int  # 90 is 9.0
    suffix: str = ""  # "a" for that GPU alone, "f" for its family
    ptx_version: tuple[int, int] = (0, 0)
    relocatable: bool = False  # kept for a later device link; the driver never sees it

    def __str__(self) -> str:
        prefix = "compute" if self.kind == "ptx" else self.kind
        return f"{prefix}_{self.capability}{self.suffix}"

    @property
    def is_loadable(self) -> bool:
        return self.kind != "lto" and not self.relocatable

    def fits(self, capability: int) -> bool:
        """Whether a GPU can run it, given a driver that is new enough."""
        if not self.is_loadable or capability < self.capability:
            return False
        if self.suffix == "a":
            return capability == self.capability
        if self.kind == "ptx" and not self.suffix:
            return True
        return capability // 10 == self.capability // 10


def read_device_code(path: "str | os.PathLike[str]") -> Counter[Target]:
    """The entries of a library, program, fatbin or cubin; none for any other file.

    Raises DamagedElf where the file has device code that can't be followed.
    """
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # A FIFO must not block the open.
    try:
        start = os.read(descriptor, 8) if stat.S_ISREG(os.fstat(descriptor).st_mode) else b""
        if not start.startswith((MAGIC, FATBIN_MAGIC)):
            return Counter()
        with mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ) as data:
            data.madvise(mmap.MADV_RANDOM)  # Read-ahead would fetch every payload.
            found: Counter[Target] = Counter()
            targets = _fatbins(data, 0, len(data)) if start == FATBIN_MAGIC else _elf(ElfFile(data))
            for number, target in enumerate(targets):
                if number == MAX_ENTRIES:
                    raise DamagedElf(f"its device code has over {MAX_ENTRIES} entries")
                found[target] += 1
            return found
    finally:
        os.close(descriptor)


def _elf(file: ElfFile) -> Iterator[Target]:
    if file.header.machine == _EM_CUDA:
        yield _cubin(file)
        return
    sections = section_headers(file.data, file.header)
    if file.header.names_section >= len(sections):
        return
    names = sections[file.header.names_section].offset
    unread = {_LOADED_SECTION, _RELOCATABLE_SECTION}
    for section in sections:
        start = min(names + section.name, file.size)
        name = file.data[start : start + 16].partition(b"\0")[0].decode("latin-1")
        if name not in unread:
            continue
        unread.remove(name)
        if section.offset + section.size > file.size:
            raise DamagedElf("its device code lies past the end of the file")
        for target in _fatbins(file.data, section.offset, section.offset + section.size):
            yield target._replace(relocatable=name == _RELOCATABLE_SECTION)


def _cubin(file: ElfFile) -> Target:
    """Its header doesn't tell `sm_90a` from `sm_90`."""
    (flags,) = file.unpack("I", 0x30 if file.bits == 64 else 0x24, "ELF header")
    abi_version = file.data[8]
    return Target("sm", (flags >> 8 if abi_version >= 8 else flags) & 0xFF)


def _fatbins(data: mmap.mmap, start: int, end: int) -> Iterator[Target]:
    # The linker pads between the fatbins of different objects.
    while (start := data.find(FATBIN_MAGIC, start, end)) >= 0:
        first = start + _FATBIN.size
        if first > end or (start := first + _FATBIN.unpack_from(data, start)[0]) > end:
            raise DamagedElf("a fatbin in it is cut short")
        yield from _entries(data, first, start)


def _entries(data: mmap.mmap, start: int, end: int) -> Iterator[Target]:
    while start < end:
        if start + _ENTRY.size > end:
            raise DamagedElf("an entry of a fatbin in it is cut short")
        number, header, payload, minor, major, capability, flags = _ENTRY.unpack_from(data, start)
        start += header + payload
        if header < _ENTRY.size or start > end:
            raise DamagedElf("an entry of a fatbin in it has the wrong size")
        if kind := _KINDS.get(number):
            suffix = "a" if flags & _ARCHITECTURE_SPECIFIC else ""
            suffix = suffix or ("f" if flags & _FAMILY_SPECIFIC else "")
            yield Target(kind, capability, suffix, (major, minor) if kind == "ptx" else (0, 0))
