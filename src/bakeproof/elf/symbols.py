"""An ELF file's dynamic symbols, their versions, and the relocations that use them.

Names stay bytes: decoding them would double the cost, and few are ever shown.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from bakeproof.elf.file import ElfFile
from bakeproof.elf.header import DamagedElf

MAX_SYMBOLS = 2_000_000
MAX_VERSIONS = 4096

DT_PLTRELSZ, DT_HASH, DT_STRTAB, DT_SYMTAB, DT_RELA, DT_RELASZ, DT_STRSZ = 2, 4, 5, 6, 7, 8, 10
DT_REL, DT_RELSZ, DT_PLTREL, DT_JMPREL = 17, 18, 20, 23
DT_GNU_HASH, DT_VERSYM, DT_RELACOUNT = 0x6FFFFEF5, 0x6FFFFFF0, 0x6FFFFFF9
DT_VERDEF, DT_VERNEED = 0x6FFFFFFC, 0x6FFFFFFE
STB_WEAK, STT_OBJECT = 2, 1
HIDDEN = 0x8000
COPY_RELOCATION = {"x86_64": 5, "aarch64": 1024}
DT_DEBUG = 21  # Only programs have it, and only programs have copy relocations.

Wanted = Mapping[str | None, frozenset[bytes]]  # names, by the version that they must have


class Import(NamedTuple):
    name: bytes
    version: str | None
    library: str | None  # known only for a versioned symbol
    weak: bool
    data: bool
    number: int  # its place in the symbol table


class NeededVersion(NamedTuple):
    library: str
    name: str
    weak: bool


@dataclass(frozen=True)
class Versions:
    """Both keyed by the number that symbols refer to them by."""

    defined: Mapping[int, str]
    needed: Mapping[int, NeededVersion]


@dataclass(frozen=True)
class Exports:
    unversioned: frozenset[bytes]  # these satisfy a reference to any version
    default: frozenset[bytes]  # all that satisfy a reference with no version
    by_version: Mapping[str, frozenset[bytes]]


@dataclass(frozen=True)
class Relocations:
    """Numbers of the symbols that the loader looks up: at load, or when first called."""

    at_load: frozenset[int]
    at_call: frozenset[int]


def read_versions(file: ElfFile, dynamic: Mapping[int, int]) -> Versions:
    defined: dict[int, str] = {}
    needed: dict[int, NeededVersion] = {}
    if DT_VERDEF not in dynamic and DT_VERNEED not in dynamic:
        return Versions(defined, needed)
    strings = file.offset_of(dynamic.get(DT_STRTAB, -1), "string table")
    budget = iter(range(MAX_VERSIONS))

    def linked(layout: str, offset: int) -> Iterator[tuple[int, ...]]:
        """Records whose last field is the distance to the next; each is led by its offset."""
        for _ in budget:
            *fields, step = file.unpack(layout, offset, "version table")
            yield offset, *fields
            if not step:
                return
            offset += step
        raise DamagedElf(f"it has more than {MAX_VERSIONS} symbol versions")

    if DT_VERDEF in dynamic:
        start = file.offset_of(dynamic[DT_VERDEF], "version table")
        for offset, flags, number, names in linked("2xHH6xII", start):
            if not flags & 1:  # The base entry only repeats the file's name.
                (name,) = file.unpack("I", offset + names, "version table")
                defined[number & ~HIDDEN] = file.string(strings + name)
    if DT_VERNEED in dynamic:
        start = file.offset_of(dynamic[DT_VERNEED], "version table")
        for offset, library, first in linked("4xIII", start):
            for _, flags, number, name in linked("4xHHII", offset + first):
                needed[number & ~HIDDEN] = NeededVersion(
                    file.string(strings + library), file.string(strings + name), bool(flags & 2)
                )
    return Versions(defined, needed)


def read_relocations(file: ElfFile, dynamic: Mapping[int, int]) -> Relocations:
    plt_words = 3 if dynamic.get(DT_PLTREL) == DT_RELA else 2
    shift = 32 if file.bits == 64 else 8

    def numbers(table: int, size: int, words: int) -> frozenset[int]:
        infos = _relocation_infos(file, dynamic, table, size, words)
        return frozenset(info >> shift for info in infos)

    return Relocations(
        numbers(DT_RELA, DT_RELASZ, 3) | numbers(DT_REL, DT_RELSZ, 2),
        numbers(DT_JMPREL, DT_PLTRELSZ, plt_words),
    )


def _relocation_infos(
    file: ElfFile, dynamic: Mapping[int, int], table: int, size: int, words: int
) -> set[int]:
    length = dynamic.get(size, 0)
    if table not in dynamic or not length:
        return set()
    offset = file.offset_of(dynamic[table], "relocation table")
    # The relative relocations come first, name no symbol, and are most of the table.
    relative = dynamic.get(DT_RELACOUNT, 0) if table == DT_RELA else 0
    skip = min(length, relative * words * file.bits // 8)
    raw = file.read(offset + skip, length - skip, "relocation table")
    return set(file.numbers("Q" if file.bits == 64 else "I", raw)[1::words])


class SymbolTable:
    """The dynamic symbol table, held as columns."""

    def __init__(self, file: ElfFile, dynamic: Mapping[int, int], versions: Versions) -> None:
        self._file, self._dynamic, self._versions = file, dynamic, versions
        count = _symbol_count(file, dynamic) if DT_SYMTAB in dynamic else 0
        if count > MAX_SYMBOLS:
            raise DamagedElf(f"it has more than {MAX_SYMBOLS:,} symbols")
        size, info, section = (24, 4, 6) if file.bits == 64 else (16, 12, 14)
        raw = self._table(DT_SYMTAB, count * size, "symbol table")
        self._name_offsets = file.numbers("I", raw)[:: size // 4]
        self._infos = raw[info::size]
        self._sections = file.numbers("H", raw)[section // 2 :: size // 2]
        self._version_numbers: Sequence[int] = bytes(count)
        if DT_VERSYM in dynamic:
            raw = self._table(DT_VERSYM, count * 2, "version table")
            self._version_numbers = file.numbers("H", raw)

    def imports(self, machine: str) -> tuple[Import, ...]:
        infos, numbers = self._infos, self._undefined(machine)
        found = []
        for number, name in zip(numbers, self._names(numbers), strict=True):
            needed = self._versions.needed.get(self._version_numbers[number] & ~HIDDEN)
            library, version = needed[:2] if needed else (None, None)
            weak, data = infos[number] >> 4 == STB_WEAK, infos[number] & 15 == STT_OBJECT
            found.append(Import(name, version, library, weak, data, number))
        return tuple(found)

    def wanted(self, machine: str) -> Wanted:
        numbers = [n for n in self._undefined(machine) if self._infos[n] >> 4 != STB_WEAK]
        wanted: dict[str | None, frozenset[bytes]] = {}
        for number, names in self._by_version(numbers).items():
            needed = self._versions.needed.get(number & ~HIDDEN)
            version = needed.name if needed else None
            wanted[version] = wanted.get(version, frozenset()).union(names)
        return wanted

    def exports(self) -> Exports:
        infos = self._infos
        numbers = [n for n, section in enumerate(self._sections) if section and infos[n] >> 4]
        if not self._versions.defined:
            everything = frozenset(self._names(numbers))
            return Exports(everything, everything, {})
        default: list[bytes] = []
        by_version: dict[str, list[bytes]] = {}
        unversioned: list[bytes] = []
        for number, group in self._by_version(numbers).items():
            version = self._versions.defined.get(number & ~HIDDEN)
            (unversioned if version is None else by_version.setdefault(version, [])).extend(group)
            # A reference from before the library had versions takes the oldest, hidden or not.
            if not number & HIDDEN or number & ~HIDDEN <= 2:
                default += group
        return Exports(
            frozenset(unversioned),
            frozenset(default),
            {version: frozenset(group) for version, group in by_version.items()},
        )

    def _by_version(self, numbers: Sequence[int]) -> dict[int, list[bytes]]:
        groups: dict[int, list[bytes]] = defaultdict(list)
        versions = self._version_numbers
        for number, name in zip(numbers, self._names(numbers), strict=True):
            groups[versions[number]].append(name)
        return groups

    def _undefined(self, machine: str) -> list[int]:
        infos = self._infos
        numbers = [n for n, section in enumerate(self._sections) if not section and infos[n] >> 4]
        return numbers + self._copied(machine)

    def _copied(self, machine: str) -> list[int]:
        """Variables that a program holds room for, and that a library must still define."""
        if self._file.bits != 64 or DT_DEBUG not in self._dynamic:
            return []
        infos = _relocation_infos(self._file, self._dynamic, DT_RELA, DT_RELASZ, 3)
        copy = COPY_RELOCATION.get(machine)
        numbers = sorted(info >> 32 for info in infos if info & 0xFFFFFFFF == copy)
        return [number for number in numbers if number < len(self._infos)]

    def _names(self, numbers: Sequence[int]) -> list[bytes]:
        if not numbers:
            return []
        strings = self._table(DT_STRTAB, self._dynamic.get(DT_STRSZ, 0), "string table")
        end_of, offsets = strings.index, self._name_offsets
        # Names may overlap, so a small hostile file could otherwise spell out terabytes.
        budget = 4 * len(strings) + (1 << 20)
        names: list[bytes] = []
        step = 256 if len(strings) < 1 << 20 else 16
        for first in range(0, len(numbers), step):
            starts = [offsets[number] for number in numbers[first : first + step]]
            try:
                batch = [strings[start : end_of(0, start)] for start in starts]
            except ValueError:
                raise DamagedElf("a symbol's name lies outside its string table") from None
            budget -= sum(map(len, batch))
            if budget < 0:
                raise DamagedElf("its symbols' names are far longer than its string table")
            names += batch
        return names

    def _table(self, tag: int, size: int, what: str) -> bytes:
        if not size:
            return b""
        return self._file.read(self._file.offset_of(self._dynamic.get(tag, -1), what), size, what)


def _symbol_count(file: ElfFile, dynamic: Mapping[int, int]) -> int:
    """The dynamic section doesn't state it, so it is taken from a hash table."""
    if DT_GNU_HASH in dynamic:
        start = file.offset_of(dynamic[DT_GNU_HASH], "hash table")
        buckets, first, bloom = file.unpack("III", start, "hash table")
        start += 16 + bloom * file.bits // 8
        last = max(file.numbers("I", file.read(start, buckets * 4, "hash table")), default=0)
        if last and last >= first:
            chains = start + buckets * 4 - first * 4
            for number in range(last, MAX_SYMBOLS):
                if file.unpack("I", chains + number * 4, "hash table")[0] & 1:
                    return number + 1
            return MAX_SYMBOLS + 1
    if DT_HASH in dynamic:
        start = file.offset_of(dynamic[DT_HASH], "hash table")
        return int(file.unpack("II", start, "hash table")[1])
    # It defines nothing, so only the symbols that relocations name can matter.
    used = read_relocations(file, dynamic)
    return max(used.at_load | used.at_call, default=-1) + 1
