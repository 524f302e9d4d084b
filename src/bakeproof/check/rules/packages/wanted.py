"""What the contract asks of the Python environment."""

import re

from bakeproof.check.finding import Severity
from bakeproof.check.image.subject import Subject
from bakeproof.pyenv.distribution import Distribution
from bakeproof.pyenv.environment import PythonEnv

_PYTHON = re.compile(r"python[\d.]*t?")


class Wanted:
    def __init__(self, subject: Subject, python: PythonEnv) -> None:
        contract = subject.contract
        # The modules that must import: the contract's, and those behind the required commands.
        self.modules = list(contract.imports)
        owners = []
        for _, words in subject.required_commands:
            program = words[0].rpartition("/")[2]
            if _PYTHON.fullmatch(program) and "-m" in words[1:-1]:
                name = words[words.index("-m") + 1]
                is_package = python.find_module(f"{name}.__main__")
                self.modules.append(f"{name}.__main__" if is_package else name)
            elif (path := subject.which(words[0])) and (owner := python.owner(path)):
                owners.append(owner)
                self.modules += (
                    entry.module
                    for entry in owner.entry_points
                    if (entry.group, entry.name) == ("console_scripts", program)
                )
        files = filter(None, map(python.find_module, self.modules))
        owners += filter(None, map(python.owner, files))
        stated = {requirement.name for requirement in contract.distributions}
        implied = sorted({owner.name for owner in owners} - stated)
        self.closure = python.required([*contract.distributions, *filter(_is_name, implied)])
        # The distributions that the contract requires directly.
        self.named = {d.installed.name for d in self.closure.demands if d.installed and not d.by}

    def severity(self, *distributions: Distribution) -> Severity:
        touched = any(one in self.closure for one in distributions)
        return Severity.ERROR if touched else Severity.WARNING

    def chain(self, *distributions: Distribution) -> tuple[str, ...]:
        chains = (self.closure.chains.get(one.name, ()) for one in distributions)
        return next((chain for chain in chains if len(chain) > 1), ())


def _is_name(text: str) -> bool:
    return re.fullmatch(r"[a-z0-9](?:[a-z0-9-]*[a-z0-9])?", text) is not None
