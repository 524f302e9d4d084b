"""`patch status`: what becomes of each patch on another release."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from packaging.version import InvalidVersion, Version

from bakeproof.core.errors import BakeproofError
from bakeproof.core.text import printable
from bakeproof.host.proofs.containers import ProofRunner, release_archive, run_in_parallel
from bakeproof.host.tools.state import progress
from bakeproof.patch.hunks import Conflict
from bakeproof.patch.ledger import APPLIED, BASE, DISABLED, FIXED
from bakeproof.patch.package import Package
from bakeproof.patch.plan import already_has, apply_patch
from bakeproof.patch.proof import BROKEN, FAILS, PASSES, SHOWS_BUG, Run
from bakeproof.patch.series import Fix, Patch

APPLIES = "applies"
CONFLICTS = "conflicts"
NOT_NEEDED = "not-needed"

Changes = dict[str, str | None]


@dataclass(frozen=True)
class Refusal:
    """A file that can't be tried at all. It doesn't stop the others."""

    distribution: str
    version: str
    name: str
    series: str
    error: BakeproofError


@dataclass
class PatchStatus:
    distribution: str
    version: str
    patch: Patch
    # What the headers say of this version: applied, fixed or uncovered. Or else disabled.
    declared: str
    conflict: Conflict | None = None
    has_change: bool = False
    # The series' changes to the release, up to this patch and with it.
    before: Changes = field(default_factory=dict)
    after: Changes = field(default_factory=dict)
    image: str | None = None
    without: Run | None = None
    with_patch: Run | None = None
    not_run: str = ""
    reason: str = ""  # why it is turned off

    @property
    def status(self) -> str:
        outcome = self.without.outcome if self.without else BROKEN
        if outcome == PASSES:
            return NOT_NEEDED
        if outcome == BROKEN and (self.has_change or self.declared == FIXED):
            return NOT_NEEDED
        return CONFLICTS if self.conflict else APPLIES

    @property
    def needs_work(self) -> bool:
        """Whether moving to this release takes more than an edit to the header."""
        if self.declared == DISABLED:
            return False
        still_fails = self.with_patch and self.with_patch.outcome in (SHOWS_BUG, FAILS)
        wrongly_fixed = self.declared == FIXED and self.status != NOT_NEEDED
        return self.status == CONFLICTS or bool(still_fails) or wrongly_fixed

    @property
    def evidence(self) -> str:
        if self.without is None or self.without.outcome == BROKEN:
            not_run = f"the proof could not be run: {self.not_run}"
            if self.has_change:
                return f"the release has the change; {not_run}"
            return f"its Fixed-In says so; {not_run}" if self.declared == FIXED else not_run
        if self.without.outcome == PASSES:
            return "its proof passes without it"
        text = "its proof shows the bug without it"
        if self.without.outcome == FAILS:
            text = f"its proof fails without it, though not as stated ({self.without.reason})"
        if self.with_patch is None:
            return text
        if self.with_patch.outcome == PASSES:
            return f"{text}, and passes with it"
        ending = "could not be run" if self.with_patch.outcome == BROKEN else "still fails"
        return f"{text}, and {ending} with it: {self.with_patch.reason}"

    @property
    def next_step(self) -> str:
        if self.declared == DISABLED:
            return f"nothing while it is turned off: {self.reason}"
        if self.status == NOT_NEEDED:
            if self.declared == FIXED:
                return ""
            return "set Fixed-In to the first release that doesn't need it"
        if self.declared == FIXED:
            return "correct Fixed-In: this release needs the fix"
        if self.status == CONFLICTS:
            return f"carry it to {self.version} with `bakeproof patch refresh`"
        if self.needs_work:
            return f"write it for {self.version} with `bakeproof patch new`"
        return "" if self.declared == APPLIED else f"widen Applies-To to cover {self.version}"


def try_series(
    package: Package, series: Sequence[Fix], disabled: Mapping[str, str]
) -> tuple[list[PatchStatus], list[Refusal]]:
    """Apply in memory each patch that fits, whatever its range. The nearest line's goes first."""
    name, version = package.distribution.name, package.distribution.version
    statuses, refusals = [], []
    for fix in series:
        declared, chosen = fix.choose(version)
        candidates = [chosen] if declared == APPLIED else fix.nearest_first(Version(version))
        entry = PatchStatus(name, version, candidates[0], declared, before=_changes(package))
        snapshot = package.pending
        if fix.series == BASE and fix.stem in disabled and declared != FIXED:
            entry.declared, entry.reason = DISABLED, disabled[fix.stem]
        refusal = None
        for patch in candidates:
            try:
                apply_patch(package, patch)
                entry.patch, entry.conflict, refusal = patch, None, None
                break
            except Conflict as conflict:
                entry.conflict = entry.conflict or conflict
                entry.has_change |= already_has(package, [patch]) is not None
            except BakeproofError as error:
                package.pending = snapshot
                refusal = refusal or Refusal(name, version, patch.name, patch.series, error)
        if refusal:
            refusals.append(refusal)
            continue
        entry.after = _changes(package)
        if entry.declared in (FIXED, DISABLED):
            package.pending = snapshot
        statuses.append(entry)
    return statuses, refusals


def _changes(package: Package) -> Changes:
    return {name: file.text if file else None for name, file in package.changes.items()}


def run_proofs(
    package: Package,
    statuses: Sequence[PatchStatus],
    runners: Sequence[ProofRunner],
    jobs: int,
    absent: str,
) -> None:
    """Run each proof on the release. `absent` is the reason to give if there are no runners."""
    name, version = package.distribution.name, package.distribution.version
    usable = [runner for runner in runners if runner.version_of(name)]
    usable.sort(key=lambda runner: _distance(version, runner.version_of(name) or ""))
    release = release_archive(Path(package.location)) if usable else b""

    def run(entry: PatchStatus) -> None:
        patch = entry.patch
        if not patch.proof:
            entry.not_run = "there is none"
            return
        entry.not_run = absent or f"no built image has patches of {name}"
        # The nearest image's dependencies are the likeliest to fit, and two tries are enough.
        for runner in usable[:2]:
            without = runner.run_on_release(name, patch, release, entry.before)
            progress(printable(f"{patch.label} on {package} in {runner.image}: {without.outcome}"))
            if entry.without is None or without.outcome != BROKEN:
                entry.image, entry.without = runner.image, without
                entry.not_run = f"in {runner.image}, {without.reason}"
            if without.outcome != BROKEN:
                entry.not_run = ""
                if without.outcome != PASSES and not entry.conflict:
                    entry.with_patch = runner.run_on_release(name, patch, release, entry.after)
                return

    run_in_parallel(run, statuses, jobs, usable)


def _distance(first: str, second: str) -> list[float]:
    try:
        pairs = zip(Version(first).release, Version(second).release, strict=False)
        return [abs(a - b) for a, b in pairs]
    except InvalidVersion:
        return [float("inf")]
