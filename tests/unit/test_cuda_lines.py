"""CI builds one CUDA line. What can be told of the others without a build is told here."""

import re

from bakeproof.contract.reader import load_contract
from bakeproof.install.lockfile import read_lock
from support.cli import REPOSITORY

CUDA = REPOSITORY / "dockerfiles/cuda"
LINE = re.compile(r'\{ name = "([\w-]+)", cuda = .*, contract = "(.+)" \}')


def test_each_line_locks_every_package_that_its_contract_requires_or_patches():
    contracts = dict(LINE.findall((REPOSITORY / "docker-bake.hcl").read_text()))
    assert set(contracts) == {lock.stem for lock in CUDA.glob("*.lock")}

    unlocked = {}
    for line, file in contracts.items():
        contract = load_contract(CUDA / file)
        wanted = {*contract.patches, *(required.name for required in contract.distributions)}
        locked = {pin.name for pin in read_lock(CUDA / f"{line}.lock")}
        unlocked[line] = wanted - locked
    assert unlocked == {line: set() for line in contracts}
