"""Lays named sections out as a 64-bit little-endian shared object."""

import struct
from collections.abc import Mapping

PAGE = 0x10000  # The largest page size of either machine.
HEADERS = 64 + 4 * 56
ALLOC, WRITE, EXECUTE = 2, 1, 4

# name: type, flags, linked section, entry size. The writable ones come last.
SECTIONS: dict[str, tuple[int, int, str | None, int]] = {
    ".hash": (5, ALLOC, ".dynsym", 4),
    ".dynsym": (11, ALLOC, ".dynstr", 24),
    ".dynstr": (3, ALLOC, None, 0),
    ".gnu.version": (0x6FFFFFFF, ALLOC, ".dynsym", 2),
    ".gnu.version_d": (0x6FFFFFFD, ALLOC, ".dynstr", 0),
    ".rela.dyn": (4, ALLOC, ".dynsym", 24),
    ".text": (1, ALLOC | EXECUTE, None, 0),
    ".dynamic": (6, ALLOC | WRITE, ".dynstr", 16),
    ".data": (1, ALLOC | WRITE, None, 0),
}


class StringTable:
    def __init__(self) -> None:
        self.data = bytearray(1)
        self._offsets: dict[str, int] = {}

    def add(self, text: str) -> int:
        if text not in self._offsets:
            self._offsets[text] = len(self.data)
            self.data += text.encode("utf-8", "surrogateescape") + b"\0"
        return self._offsets[text]


def padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 16)


class Layout:
    """Where each section goes, given its size. Empty sections are left out."""

    def __init__(self, sections: Mapping[str, bytes]) -> None:
        self.names = [name for name in SECTIONS if sections.get(name)]
        self._offsets: dict[str, int] = {}
        self._end = HEADERS
        for name in self.names:
            self._offsets[name] = self._end
            self._end += len(padded(sections[name]))

    def address(self, name: str) -> int:
        # The writable segment follows in the file, and maps one page further on.
        return self._offsets[name] + (PAGE if SECTIONS[name][1] & WRITE else 0)

    def number(self, name: str) -> int:
        return self.names.index(name) + 1

    def assemble(self, sections: Mapping[str, bytes], machine: int, versions: int) -> bytes:
        """The file. Linkers and patchelf need the section headers; the loader doesn't."""
        names = StringTable()
        headers = bytes(64)
        for name in self.names:
            kind, flags, linked, entry_size = SECTIONS[name]
            link = self.number(linked) if linked else 0
            info = {".dynsym": 1, ".gnu.version_d": versions}.get(name, 0)
            place = self.address(name), self._offsets[name], len(sections[name])
            headers += _section(names.add(name), kind, flags, *place, link, info, 8, entry_size)
        own_name = names.add(".shstrtab")
        headers += _section(own_name, 3, 0, 0, self._end, len(names.data), 0, 0, 1, 0)
        body = b"".join(padded(sections[name]) for name in self.names) + padded(bytes(names.data))

        count = len(self.names) + 2
        header = b"\x7fELF\x02\x01\x01" + bytes(9)
        header += struct.pack("<HHIQQQI", 3, machine, 1, 0, 64, HEADERS + len(body), 0)
        header += struct.pack("<6H", 64, 56, 4, 64, count, count - 1)
        writable, address = self._offsets[".dynamic"], self.address(".dynamic")
        header += _segment(1, 5, 0, 0, writable, PAGE)
        header += _segment(1, 6, writable, address, self._end - writable, PAGE)
        header += _segment(2, 6, writable, address, len(sections[".dynamic"]), 8)
        header += _segment(0x6474E551, 6, 0, 0, 0, 16)  # Or it would ask for an executable stack.
        return header + body + headers


def _section(*fields: int) -> bytes:
    return struct.pack("<IIQQQQIIQQ", *fields)


def _segment(kind: int, flags: int, offset: int, address: int, size: int, align: int) -> bytes:
    return struct.pack("<IIQQQQQQ", kind, flags, offset, address, address, size, size, align)
