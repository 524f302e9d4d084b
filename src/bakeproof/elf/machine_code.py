"""The one function that a stand-in needs, `return CONSTANT`, for each machine."""

import struct
from collections.abc import Callable
from dataclasses import dataclass

from bakeproof.core.architectures import AARCH64, X86_64


@dataclass(frozen=True)
class Machine:
    number: int
    pointer_relocation: int  # GLOB_DAT: fill a word with a symbol's address
    return_number: Callable[[int], bytes]
    return_next_address: bytes  # returns the address of whatever follows this code

    def function(self, returns: int | str) -> bytes:
        if isinstance(returns, str):
            return self.return_next_address + returns.encode() + b"\0"
        return self.return_number(returns & (1 << 64) - 1)


def _x86_64_return(value: int) -> bytes:
    return b"\x48\xb8" + struct.pack("<Q", value) + b"\xc3"  # movabs rax, value; ret


_AARCH64_RET = 0xD65F03C0


def _aarch64_return(value: int) -> bytes:
    movz, movk = 0xD2800000, 0xF2800000  # Each sets 16 bits of x0.
    moves = [(movk if n else movz) | n << 21 | (value >> 16 * n & 0xFFFF) << 5 for n in range(4)]
    return struct.pack("<5I", *moves, _AARCH64_RET)


MACHINES = {
    # lea rax, [rip + 1]; ret
    X86_64.name: Machine(
        X86_64.elf_machine, 6, _x86_64_return, b"\x48\x8d\x05\x01\x00\x00\x00\xc3"
    ),
    # adr x0, .+8; ret
    AARCH64.name: Machine(
        AARCH64.elf_machine, 1025, _aarch64_return, struct.pack("<2I", 0x10000040, _AARCH64_RET)
    ),
}
