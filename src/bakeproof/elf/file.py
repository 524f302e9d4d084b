"""Bounded access to the bytes of one ELF file, which may be damaged or hostile."""

import mmap
import os
import stat
import struct
import sys
from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from bakeproof.elf.header import MAGIC, DamagedElf, parse_header

MAX_STRING = 1 << 16
MAX_TABLE_BYTES = 1 << 29

Segment = tuple[int, int, int]  # address, offset in the file, size in the file


class ElfFile:
    """Reads that raise DamagedElf where they would leave the file."""

    def __init__(self, data: mmap.mmap, segments: Sequence[Segment] = ()) -> None:
        self.header = parse_header(data)
        self.data = data
        self.size = len(data)
        self.bits = self.header.bits
        self.order = self.header.order
        self.segments = segments

    def read(self, offset: int, size: int, what: str) -> bytes:
        if size > MAX_TABLE_BYTES:
            raise DamagedElf(f"its {what} is over the limit of {MAX_TABLE_BYTES >> 20} MiB")
        if offset + size > self.size:
            raise DamagedElf(f"its {what} lies past the end of the file")
        return self.data[offset : offset + size]

    def unpack(self, layout: str, offset: int, what: str) -> tuple[Any, ...]:
        layout = self.order + layout
        return struct.unpack(layout, self.read(offset, struct.calcsize(layout), what))

    def numbers(self, typecode: str, raw: bytes) -> "array[int]":
        """A whole table as integers, so that a column is one slice and needs no Python loop."""
        values = array(typecode)
        values.frombytes(raw[: len(raw) - len(raw) % values.itemsize])
        if (self.order == "<") != (sys.byteorder == "little"):
            values.byteswap()
        return values

    def offset_of(self, address: int, what: str) -> int:
        for start, offset, size in self.segments:
            if start <= address < start + size:
                return address - start + offset
        raise DamagedElf(f"its {what} lies outside every loaded segment")

    def string(self, offset: int) -> str:
        end = self.data.find(b"\0", offset, offset + MAX_STRING) if offset < self.size else -1
        if end < 0:
            raise DamagedElf("a name in it lies past the end of the file, or never ends")
        return self.data[offset:end].decode("utf-8", "surrogateescape")


@contextmanager
def open_elf(
    path: "str | os.PathLike[str]", segments: Sequence[Segment] = ()
) -> Iterator[ElfFile | None]:
    """Map a file; None if it is no regular file with ELF's magic number."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # A FIFO must not block the open.
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode) or os.read(descriptor, 4) != MAGIC:
            yield None
            return
        with mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ) as data:
            yield ElfFile(data, segments)
    finally:
        os.close(descriptor)
