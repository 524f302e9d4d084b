"""Decides which distributions a run patches, and with what. The rest is left out by name."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass

from bakeproof.contract.model import Contract
from bakeproof.core.errors import BakeproofError, FaultError
from bakeproof.core.text import nearest
from bakeproof.patch.catalog import Catalog
from bakeproof.patch.history import gather_ledger, read_history
from bakeproof.patch.ledger import BASE, TEAM, LeftOut
from bakeproof.patch.series import Fix
from bakeproof.patch.strays import looks_like_patch
from bakeproof.pyenv.distribution import Distribution
from bakeproof.pyenv.environment import PythonEnv

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Selected:
    distribution: Distribution
    fixes: tuple[Fix, ...]
    # The series that were given for it. Only those can be pruned.
    series: frozenset[str]


def select(
    python: PythonEnv, catalog: Catalog, contract: Contract | None, prune: bool
) -> list[Selected]:
    base, team = catalog.folders[BASE], catalog.folders[TEAM]
    _log.debug("searched %s: it has folders for %s", catalog, ", ".join(catalog.distributions))
    recorded = sorted({entry.distribution for entry in gather_ledger(python).patches})
    named = [*contract.patches] if contract else [*base, *(recorded if prune else ())]
    # Turning a patch off, or on again, needs no folder of it.
    affected = [name for name in recorded if catalog.turned_off(name)]
    selected = []
    for name in dict.fromkeys([*named, *team, *affected]):
        series = [BASE] if name in named and catalog.base else []
        series += [TEAM] if catalog.team else []
        fixes = catalog.fixes(name, series)
        distribution = python.distribution(name)
        if distribution is None:
            _require_optional(python, name, contract, fixes)
            continue
        history = read_history(python.root, distribution)
        was_emptied = history is not None and (name in base or name in team)
        if contract and name in named and not (fixes or history or was_emptied):
            raise _no_series(catalog, name)
        selected.append(Selected(distribution, fixes, frozenset(series)))
    if not selected and (named or not (contract or catalog.team)):
        raise BakeproofError(
            f"nothing to patch: {python.executable} has none of {', '.join(named)}"
            if named
            else f"nothing to apply: {catalog} has no folder of patches",
            fix="name the environment with --python, and the patches with --patches",
        )
    return selected


def left_out(python: PythonEnv, catalog: Catalog, contract: Contract | None) -> Iterator[LeftOut]:
    """The patch files of the base series that no plan takes up."""
    for name, folder in catalog.folders[BASE].items():
        installed = python.distribution(name) is not None
        if not installed:
            reason = f"{name} isn't installed"
        elif contract and name not in contract.patches:
            reason = f'the contract doesn\'t name it: `patches` lacks "{name}"'
        else:
            continue
        for path in sorted(filter(looks_like_patch, folder.iterdir())):
            yield LeftOut(name, path.name, reason, installed)


def _require_optional(
    python: PythonEnv, name: str, contract: Contract | None, fixes: tuple[Fix, ...]
) -> None:
    if contract and any(requirement.name == name for requirement in contract.distributions):
        why = "the contract requires it and its patches"
    elif own := [fix for fix in fixes if fix.series == TEAM]:
        why = f"{own[0].label} is for it"
    else:
        return
    raise FaultError(
        f"{name} isn't installed for {python.executable}, and {why}",
        fix=f"use a base that has {name}, or name the Python that does with --python",
    )


def _no_series(catalog: Catalog, name: str) -> BakeproofError:
    folders = catalog.folders[BASE]
    problem = f"the contract takes the patches of {name}, but"
    if name in folders:
        problem += f" {folders[name]} holds none"
    else:
        problem += f" {catalog} has no such folder"
    meant = nearest(name, set(folders) - {name})
    return BakeproofError(
        f"{problem}, and none was applied earlier",
        fix=f"rename {folders[meant]}"
        if meant
        else "add them, or take it out of the contract's `patches`",
    )
