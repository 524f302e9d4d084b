"""`patch apply`: plans every distribution's series, then writes them all or none."""

import logging
import posixpath
from dataclasses import dataclass, field, replace

from bakeproof.contract.model import Contract
from bakeproof.core.errors import BakeproofError, FaultError
from bakeproof.core.image_paths import LEDGER_PATH
from bakeproof.patch.bytecode import plan_bytecode
from bakeproof.patch.catalog import Catalog
from bakeproof.patch.history import Step, gather_ledger, lost_patches
from bakeproof.patch.journal import write_with_journal
from bakeproof.patch.ledger import BASE, DISABLED, Entry, Ledger, LeftOut, parse_ledger
from bakeproof.patch.package import Package
from bakeproof.patch.plan import Plan, plan_series
from bakeproof.patch.selection import left_out, select
from bakeproof.patch.series import stem_of
from bakeproof.patch.writes import Writes
from bakeproof.pyenv.environment import PythonEnv

_log = logging.getLogger(__name__)


@dataclass
class Result:
    plans: list[Plan] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    files_changed: int = 0


def apply_patches(
    python: PythonEnv,
    catalog: Catalog,
    contract: Contract | None = None,
    *,
    allow_uncovered: bool = False,
    prune: bool = False,
    ledger: str | None = None,
    dry_run: bool = False,
) -> Result:
    result = Result(left_out=[*left_out(python, catalog, contract)])
    ledger = ledger or _existing_ledger(python)
    claimed = _claims(python, ledger, result.notices)
    recorded = (*claimed.patches, *gather_ledger(python).patches)
    catalog.require_disabled_known(_fix_name(e) for e in recorded if e.series == BASE)

    pruned: set[tuple[str, str]] = set()
    for chosen in select(python, catalog, contract, prune):
        package, name = Package(python, chosen.distribution), chosen.distribution.name
        _log.debug("found %s in %s, for %s", package, package.location, python.executable)
        pruning = chosen.series if prune else frozenset()
        pruned |= {(name, series) for series in pruning}
        plan = plan_series(
            package,
            chosen.fixes,
            allow_uncovered=allow_uncovered,
            prune=pruning,
            disabled=catalog.turned_off(name),
        )
        result.plans.append(plan)
        result.notices += plan.notices
        result.files_changed += len(package.changes)
    result.notices += catalog.notices
    result.notices += (
        f"{'warning' if one.installed else 'notice'}: {one.distribution} is left out: {one.reason}"
        for one in result.left_out
    )

    lost = lost_patches(claimed, _ledger_after(python, result))
    lost = [entry for entry in lost if (entry.distribution, entry.series) not in pruned]
    _account_for(python, lost, catalog, result)

    writes = Writes()
    for plan in result.plans:
        writes.add_package(plan.package, plan.steps, plan_bytecode(plan.package))
    if ledger:
        after = _with_omissions(
            _ledger_after(python, result), [*result.left_out, *claimed.left_out]
        )
        writes.add_file(python.root, python.root.destination(ledger), after.to_bytes())
    if not dry_run:
        home = result.plans[0].package.distribution if result.plans else None
        write_with_journal(python.root, writes, home)
    return result


def _fix_name(entry: Entry) -> str:
    return f"{entry.distribution}/{stem_of(entry.name)}"


def _account_for(python: PythonEnv, lost: list[Entry], catalog: Catalog, result: Result) -> None:
    """Writing the ledger would erase the last trace of these fixes."""
    plans = {plan.package.distribution.name: plan for plan in result.plans}
    unexplained = []
    for entry in lost:
        reason = (catalog.disabled or {}).get(_fix_name(entry)) if entry.series == BASE else None
        if python.distribution(entry.distribution) is None:
            result.notices.append(f"notice: {entry.label} went when its package was removed")
        elif reason and (plan := plans.get(entry.distribution)):
            step = Step(entry.name, DISABLED, entry.sha256, entry.description, reason=reason)
            plan.steps.insert(0, step)
            plan.outcomes.insert(0, (entry.name, f"turned off: {reason}"))
        else:
            unexplained.append(entry.label)
    if unexplained:
        raise FaultError(
            f"the ledger lists {', '.join(unexplained)}, which a later install of the package "
            "dropped and the given patches don't hold; nothing was changed",
            fix="give the whole series, so that it is applied again, or give those fixes up with "
            "--prune",
        )


def _ledger_after(python: PythonEnv, result: Result) -> Ledger:
    histories = {plan.package.distribution.name: plan.steps for plan in result.plans}
    return gather_ledger(python, histories)


def _with_omissions(ledger: Ledger, omitted: list[LeftOut]) -> Ledger:
    """Each once, and none that an earlier run has dealt with."""
    seen = {(e.distribution, stem_of(e.name)) for e in ledger.patches if e.series == BASE}
    by_label: dict[str, LeftOut] = {}
    for one in omitted:
        if (one.distribution, stem_of(one.name)) not in seen:
            by_label.setdefault(one.label, one)
    return replace(ledger, left_out=tuple(by_label[label] for label in sorted(by_label)))


def _claims(python: PythonEnv, path: str | None, notices: list[str]) -> Ledger:
    """What the ledger that is about to be replaced says of this environment."""
    data = python.root.read_bytes(path) if path else None
    try:
        if data is not None and _speaks_for(ledger := parse_ledger(data), python):
            return ledger
    except BakeproofError as error:
        notices.append(f"warning: {error.message}, so {path} is written afresh")
    return Ledger(python.executable, (), {})


def _existing_ledger(python: PythonEnv) -> str | None:
    """An image's ledger is kept true, but it doesn't speak for another environment in it."""
    data = python.root.read_bytes(LEDGER_PATH)
    try:
        return LEDGER_PATH if data is not None and _speaks_for(parse_ledger(data), python) else None
    except BakeproofError:
        return LEDGER_PATH


def _speaks_for(ledger: Ledger, python: PythonEnv) -> bool:
    folders = map(posixpath.dirname, (ledger.python, python.executable))
    return len(set(map(python.root.resolve, folders))) == 1
