"""The ELF reader against pyelftools, and the writer against both and the real loader."""

import ctypes
import os
import sys
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from bakeproof.core.errors import BakeproofError
from bakeproof.elf.dynamic import DamagedElf, read_elf
from bakeproof.elf.writer import Symbol, write_library

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs ELF files and their loader")

SYMBOLS = [
    "plain",
    Symbol("answer", 100, "V1"),
    Symbol("answer", 7, "V2"),
    Symbol("minus", -1),
    Symbol("text", "no device"),
    Symbol("variable", size=24),
]


def assert_agrees_with_pyelftools(path):
    elf = read_elf(path)
    with open(path, "rb") as stream:
        theirs = ELFFile(stream)
        tags = list(theirs.get_section_by_name(".dynamic").iter_tags())
        assert list(elf.needed) == [t.needed for t in tags if hasattr(t, "needed")]
        for key in ("soname", "rpath", "runpath"):
            expected = next((getattr(t, key) for t in tags if hasattr(t, key)), None)
            assert getattr(elf, key) == expected
        interpreters = [s.get_interp_name() for s in theirs.iter_segments("PT_INTERP")]
        assert elf.interpreter == next(iter(interpreters), None)

        versions = {}
        if section := theirs.get_section_by_name(".gnu.version_r"):
            versions |= {a["vna_other"]: a.name for _, aux in section.iter_versions() for a in aux}
        if section := theirs.get_section_by_name(".gnu.version_d"):
            versions |= {v["vd_ndx"]: next(aux).name for v, aux in section.iter_versions()}
        numbers = theirs.get_section_by_name(".gnu.version")
        defined, undefined = set(), set()
        for n, symbol in enumerate(theirs.get_section_by_name(".dynsym").iter_symbols()):
            number = numbers.get_symbol(n)["ndx"] if numbers else None
            version = versions[number & 0x7FFF] if isinstance(number, int) else None
            if symbol["st_info"]["bind"] != "STB_LOCAL":
                weak = symbol["st_info"]["bind"] == "STB_WEAK"
                if symbol["st_shndx"] == "SHN_UNDEF":
                    undefined.add((symbol.name.encode(), version, weak))
                else:
                    defined.add((symbol.name.encode(), version))

    names = {name for name, _ in defined}
    imports = {(i.name, i.version, i.weak) for i in elf.imports}
    assert {i for i in imports if i in undefined or i[0] not in names} == undefined
    wanted = {(name, version, False) for version, group in elf.wanted().items() for name in group}
    assert wanted == {i for i in imports if not i[2]}
    exports = elf.exports()
    assert exports.unversioned.union(*exports.by_version.values()) == names
    for version, group in exports.by_version.items():
        assert group == {name for name, v in defined if v == version}


@linux
@pytest.mark.parametrize("name", ["/libc.so", "/libm.so", "/ld-", "/bin/ls"])
def test_real_files_read_as_pyelftools_reads_them(name):
    mapped = [line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines()]
    assert_agrees_with_pyelftools(next(path for path in [*mapped, "/bin/ls"] if name in path))


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_written_libraries_read_the_same_both_ways(tmp_path, machine):
    path = write_library(
        tmp_path / "l.so", "libx.so.1", SYMBOLS, machine, needed=["a"], rpath="", imports=["b"]
    )
    assert_agrees_with_pyelftools(path)
    elf = read_elf(path)
    assert (elf.machine, elf.rpath, elf.runpath, elf.executable_stack) == (machine, "", None, False)
    assert elf.relocations().at_load == {elf.imports[0].number}


@linux
def test_written_functions_return_what_was_asked(tmp_path):
    library = ctypes.CDLL(str(write_library(tmp_path / "libx.so", "libx-returns.so", SYMBOLS)))
    library.text.restype = ctypes.c_char_p
    assert (library.plain(), library.answer(), library.minus()) == (0, 100, -1)
    assert library.text() == b"no device"
    variable = (ctypes.c_char * 24).in_dll(library, "variable")
    assert variable.raw == bytes(24)
    variable[23] = b"x"  # It is writable.


def test_aarch64_code_is_what_an_assembler_gives(tmp_path):
    path = write_library(tmp_path / "l.so", "l.so", [Symbol("f", 100)], "aarch64")
    # mov x0, #100; movk x0, #0, lsl #16, #32 and #48; ret
    assert bytes.fromhex("800c80d2 0000a0f2 0000c0f2 0000e0f2 c0035fd6") in path.read_bytes()


def test_an_unknown_machine_is_refused(tmp_path):
    with pytest.raises(BakeproofError, match="not s390x"):
        write_library(tmp_path / "l.so", "l.so", [], "s390x")


def test_other_files_are_not_elf_and_a_pipe_does_not_block(tmp_path):
    (tmp_path / "empty").write_bytes(b"")
    (tmp_path / "script").write_text("INPUT(libc.so.6)")
    os.mkfifo(tmp_path / "pipe")
    assert [read_elf(path) for path in tmp_path.iterdir()] == [None] * 3


@pytest.mark.parametrize("size", [4, 20, 100, 400])
def test_a_cut_file_is_damaged(tmp_path, size):
    path = write_library(tmp_path / "l.so", "l.so", SYMBOLS, "x86_64")
    os.truncate(path, size)
    with pytest.raises(DamagedElf):
        read_elf(path)
