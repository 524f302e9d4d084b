import pytest
from elftools.elf.enums import ENUM_E_MACHINE

from bakeproof.core.architectures import by_elf_machine, by_name


@pytest.mark.parametrize(
    ("elf_machine", "spellings"),
    [
        ("EM_X86_64", ["x86_64", "amd64"]),
        ("EM_AARCH64", ["aarch64", "arm64"]),
        ("EM_386", ["i386", "i686"]),
        ("EM_PPC64", ["ppc64", "ppc64le", "powerpc64le"]),
        ("EM_ARM", ["arm", "armv7l"]),
    ],
)
def test_every_spelling_leads_to_the_same_row(elf_machine, spellings):
    row = by_elf_machine(ENUM_E_MACHINE[elf_machine])
    assert row.name == spellings[0]
    assert {by_name(spelling) for spelling in spellings} == {row}


def test_an_empty_name_is_no_architecture():
    assert by_name("") is None
