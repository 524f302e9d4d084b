"""How grave a fault in a distribution is, by what the contract requires."""

from bakeproof.check.finding import Severity
from bakeproof.check.rules.required_packages import Required
from bakeproof.pyenv.distribution import Distribution


class Wanted(Required):
    def severity(self, *distributions: Distribution) -> Severity:
        touched = any(one in self.closure for one in distributions)
        return Severity.ERROR if touched else Severity.WARNING

    def chain(self, *distributions: Distribution) -> tuple[str, ...]:
        chains = (self.closure.chains.get(one.name, ()) for one in distributions)
        return next((chain for chain in chains if len(chain) > 1), ())
