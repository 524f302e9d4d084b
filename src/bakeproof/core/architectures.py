"""The names of each processor architecture, as the kernel, Docker, ELF and glibc spell them."""

import platform
from dataclasses import dataclass


@dataclass(frozen=True)
class Architecture:
    name: str  # what `Elf.machine` holds, and findings print
    elf_machine: int  # e_machine in an ELF header
    uname: str = ""  # `uname -m` and Python's markers; empty where no Python runs
    triplet_cpu: str = ""  # the first part of a GNU triplet, as in an extension module's name
    docker: str = ""  # Docker's and Debian's name, for those that bakeproof builds for
    loader: str | None = None  # where glibc's loader usually is
    ld_cache_flags: int | None = None  # how ld.so.cache marks its libraries
    also_runs: str | None = None  # another architecture whose programs its kernel starts

    @property
    def multiarch(self) -> str:
        """Debian's folder for its libraries, under /usr/lib."""
        return f"{self.triplet_cpu}-linux-gnu"


X86_64 = Architecture(
    "x86_64",
    62,
    uname="x86_64",
    triplet_cpu="x86_64",
    docker="amd64",
    loader="/lib64/ld-linux-x86-64.so.2",
    ld_cache_flags=0x303,
    also_runs="i386",
)
AARCH64 = Architecture(
    "aarch64",
    183,
    uname="aarch64",
    triplet_cpu="aarch64",
    docker="arm64",
    loader="/lib/ld-linux-aarch64.so.1",
    ld_cache_flags=0xA03,
)
# What images are built for.
SUPPORTED = (X86_64, AARCH64)

ARCHITECTURES = (
    *SUPPORTED,
    Architecture("i386", 3, uname="i686", triplet_cpu="i386", ld_cache_flags=0x3),
    Architecture("ppc64", 21, uname="ppc64le", triplet_cpu="powerpc64le", ld_cache_flags=0x503),
    Architecture("s390x", 22, uname="s390x", triplet_cpu="s390x", ld_cache_flags=0x403),
    Architecture("arm", 40, uname="armv7l", triplet_cpu="arm"),
    Architecture("riscv", 243, uname="riscv64", triplet_cpu="riscv64"),
    Architecture("loongarch", 258, uname="loongarch64", triplet_cpu="loongarch64"),
    Architecture("mips", 8),
    Architecture("ppc", 20),
    Architecture("cuda", 190),
    Architecture("amdgpu", 224),
    Architecture("bpf", 247),
)

_BY_NAME = {
    name: each
    for each in ARCHITECTURES
    for name in (each.name, each.uname, each.triplet_cpu, each.docker)
    if name
}
_BY_ELF_MACHINE = {each.elf_machine: each for each in ARCHITECTURES}


def by_name(name: str) -> Architecture | None:
    """Takes any of its spellings, such as `aarch64` or `arm64`."""
    return _BY_NAME.get(name)


def by_elf_machine(number: int) -> Architecture | None:
    return _BY_ELF_MACHINE.get(number)


def of_this_machine() -> Architecture | None:
    return by_name(platform.machine())
