"""What the loader reads in an ELF file: its program headers and its dynamic section.

Section headers are not trusted, since the loader ignores them. pyelftools is too slow for
the 750,000 symbols of a serving image, so this reader replaces it and is tested against it.
"""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, TypeVar

from bakeproof.core import architectures
from bakeproof.elf import symbols
from bakeproof.elf.file import ElfFile, Segment, open_elf
from bakeproof.elf.header import PT_LOAD, DamagedElf, program_headers
from bakeproof.elf.symbols import Exports, Import, Relocations, Versions, Wanted

__all__ = ["DamagedElf", "Elf", "read_elf"]

MAX_DYNAMIC_ENTRIES = 4096
# How a run path's folder starts if it doesn't depend on the working directory.
ANCHORED = re.compile(r"/|\$ORIGIN(/|$)|\$\{ORIGIN\}(/|$)")

ET_EXEC, ET_DYN = 2, 3
PT_DYNAMIC, PT_INTERP, PT_GNU_STACK = 2, 3, 0x6474E551
DT_NEEDED, DT_STRTAB, DT_SONAME, DT_RPATH, DT_RUNPATH = 1, 5, 14, 15, 29
DT_BIND_NOW, DT_FLAGS, DT_FLAGS_1 = 24, 30, 0x6FFFFFFB
DF_BIND_NOW, DF_1_NOW, DF_1_NODEFLIB, DF_1_PIE = 0x8, 0x1, 0x800, 0x8000000

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Elf:
    """One file. Symbols and versions are read on first use, and may raise DamagedElf then."""

    host_path: str
    machine: str  # an `Architecture.name`
    bits: int
    file_type: int
    interpreter: str | None = None
    soname: str | None = None
    needed: tuple[str, ...] = ()
    rpath: str | None = None  # as stored: an empty one is not the same as none
    runpath: str | None = None
    executable_stack: bool = False
    dynamic: Mapping[int, int] = field(default_factory=dict, repr=False)
    segments: tuple[Segment, ...] = field(default=(), repr=False)

    @property
    def loadable(self) -> bool:
        """False for object files, core dumps and files that hold only debug information."""
        return self.file_type == ET_EXEC or (self.file_type == ET_DYN and bool(self.dynamic))

    @property
    def is_library(self) -> bool:
        """Whether the loader takes it as a shared object. It refuses programs, even PIE ones."""
        pie = self.dynamic.get(DT_FLAGS_1, 0) & DF_1_PIE
        return self.file_type == ET_DYN and bool(self.dynamic) and not pie

    @property
    def run_path(self) -> tuple[Literal["RPATH", "RUNPATH"], str | None]:
        """The entry that the loader obeys, and its text: RUNPATH, where a file has both."""
        if self.runpath is None and self.rpath is not None:
            return "RPATH", self.rpath
        return "RUNPATH", self.runpath

    @property
    def binds_now(self) -> bool:
        return bool(
            DT_BIND_NOW in self.dynamic
            or self.dynamic.get(DT_FLAGS, 0) & DF_BIND_NOW
            or self.dynamic.get(DT_FLAGS_1, 0) & DF_1_NOW
        )

    @property
    def skips_default_folders(self) -> bool:
        return bool(self.dynamic.get(DT_FLAGS_1, 0) & DF_1_NODEFLIB)

    @cached_property
    def versions(self) -> Versions:
        return self._read(lambda file: symbols.read_versions(file, self.dynamic))

    @cached_property
    def imports(self) -> tuple[Import, ...]:
        """The symbols that it leaves for other files to define, weak ones included."""
        return self._read(lambda file: self._symbols(file).imports(self.machine))

    def wanted(self) -> Wanted:
        """The names of the imports that aren't weak, in a form that is quick to look up."""
        return self._read(lambda file: self._symbols(file).wanted(self.machine))

    def exports(self) -> Exports:
        """The symbols that it defines. They can be many, so the caller decides what to keep."""
        return self._read(lambda file: self._symbols(file).exports())

    def mentions(self, name: bytes) -> bool:
        """Whether its string table has the name: far quicker than reading its symbols."""

        def search(file: ElfFile) -> bool:
            start = file.offset_of(self.dynamic.get(DT_STRTAB, -1), "string table")
            end = min(file.size, start + self.dynamic.get(symbols.DT_STRSZ, 0))
            return file.data.find(name + b"\0", start, end) >= 0

        try:
            return self._read(search)
        except (DamagedElf, OSError):
            return False

    def relocations(self) -> Relocations:
        return self._read(lambda file: symbols.read_relocations(file, self.dynamic))

    def _symbols(self, file: ElfFile) -> symbols.SymbolTable:
        return symbols.SymbolTable(file, self.dynamic, self.versions)

    def _read(self, reader: Callable[[ElfFile], T]) -> T:
        with open_elf(self.host_path, self.segments) as file:
            if file is None:
                raise DamagedElf("it changed while it was being read")
            return reader(file)


def read_elf(host_path: "str | os.PathLike[str]") -> Elf | None:
    """Read a file's headers. None if it isn't ELF; raises DamagedElf, and OSError."""
    with open_elf(host_path) as file:
        return None if file is None else _parse(file, os.fspath(host_path))


def _parse(file: ElfFile, host_path: str) -> Elf:
    file_type, number = file.header.file_type, file.header.machine
    architecture = architectures.by_elf_machine(number)
    machine = architecture.name if architecture else f"machine {number}"
    if file_type not in (ET_EXEC, ET_DYN):
        return Elf(host_path, machine, file.bits, file_type)

    segments: list[Segment] = []
    special: dict[int, tuple[int, int, int, int]] = {}
    for kind, flags, offset, address, size, _ in program_headers(file.data, file.header):
        if kind == PT_LOAD:
            segments.append((address, offset, size))
        else:
            special[kind] = flags, offset, address, size
    if len(segments) > 256:
        raise DamagedElf("it has more than 256 segments")
    file.segments = segments
    _, _, dynamic_address, dynamic_size = special.get(PT_DYNAMIC, (0, 0, 0, 0))
    if PT_DYNAMIC in special and not dynamic_size:  # Split-off debug information.
        return Elf(host_path, machine, file.bits, ET_DYN)
    end = max((offset + size for _, offset, size in segments if size), default=0)
    if end > file.size:
        raise DamagedElf(f"it is cut short: it has {file.size} bytes, and its segments need {end}")

    entries = _dynamic_entries(file, dynamic_address, dynamic_size) if dynamic_size else []
    dynamic = dict(entries)

    def name(offset: int) -> str:
        if DT_STRTAB not in dynamic:
            raise DamagedElf("it has no string table")
        return file.string(file.offset_of(dynamic[DT_STRTAB], "string table") + offset)

    def optional(tag: int) -> str | None:
        return name(dynamic[tag]) if tag in dynamic else None

    stack = special.get(PT_GNU_STACK)
    return Elf(
        host_path,
        machine,
        file.bits,
        file_type,
        interpreter=file.string(special[PT_INTERP][1]) if PT_INTERP in special else None,
        soname=optional(DT_SONAME),
        needed=tuple(name(value) for tag, value in entries if tag == DT_NEEDED),
        rpath=optional(DT_RPATH),
        runpath=optional(DT_RUNPATH),
        executable_stack=bool(stack[0] & 1) if stack else machine in ("x86_64", "i386"),
        dynamic=dynamic,
        segments=tuple(segments),
    )


def _dynamic_entries(file: ElfFile, address: int, size: int) -> list[tuple[int, int]]:
    offset = file.offset_of(address, "dynamic section")
    raw = file.read(offset, min(size, MAX_DYNAMIC_ENTRIES * file.bits // 4), "dynamic section")
    words = file.numbers("Q" if file.bits == 64 else "I", raw)
    tags = words[::2]
    if 0 not in tags:
        raise DamagedElf(f"its dynamic section doesn't end within {MAX_DYNAMIC_ENTRIES} entries")
    if not tags[0]:
        raise DamagedElf("its dynamic section is empty")
    return list(zip(tags[: tags.index(0)], words[1::2], strict=False))
