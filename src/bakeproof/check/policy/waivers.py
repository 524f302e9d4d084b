"""Applies the contract's waivers, and reports those that are unused or overdue."""

import datetime
from collections.abc import Iterable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from bakeproof.check.finding import Finding, Severity
from bakeproof.contract.model import Waiver


def _covers(waiver: Waiver, finding: Finding) -> bool:
    if waiver.check != finding.check:
        return False
    # Messages hold extras such as ray[default], which a glob would read as a set of letters.
    patterns = (waiver.match, waiver.match.replace("[", "[[]"))
    return any(fnmatchcase(text, p) for text in (finding.path, finding.message) for p in patterns)


def waive(findings: Iterable[Finding], waivers: Sequence[Waiver]) -> list[Finding]:
    result = []
    for finding in findings:
        waiver = next((waiver for waiver in waivers if _covers(waiver, finding)), None)
        if waiver is not None and finding.severity is not Severity.WAIVED:
            # A program's output differs from run to run, and the report must not.
            details = [line for line in finding.details if line[0] != "output"]
            details.append(("waived", waiver.reason))
            finding = replace(finding, severity=Severity.WAIVED, details=tuple(details))
        result.append(finding)
    return result


def review(
    waivers: Sequence[Waiver], findings: Sequence[Finding], not_run: Iterable[str] = ()
) -> list[Finding]:
    """`not_run` names the checks that were left out, whose waivers can't be called unused."""
    skipped = set(not_run)
    notes = []
    for waiver in waivers:
        name = f'the {waiver.check} waiver "{waiver.match}"'
        if not any(_covers(waiver, f) for f in findings) and waiver.check not in skipped:
            message = f"{name} matches nothing"
            hint = "remove it, or correct it: the glob must match a finding's whole path or message"
        elif waiver.review_by and waiver.review_by < datetime.date.today():
            message = f"{name} was due for review on {waiver.review_by}"
            hint = "see whether its reason still holds, then remove it or set a new date"
        else:
            continue
        details = (("its reason", waiver.reason),)
        notes.append(Finding("waiver", Severity.WARNING, waiver.match, message, hint, (), details))
    return notes
