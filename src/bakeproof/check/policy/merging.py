"""One cause, one finding: a failure that another finding explains is folded into that one."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from bakeproof.check.finding import Finding, Severity
from bakeproof.profiles.stacks import stack_of

# The checks whose findings can't be what stopped a program.
_NEVER_CAUSES = ("runpath", "patch", "waiver")
_SHOWN_EFFECTS = 5


@dataclass(frozen=True)
class Failure:
    """Something required that doesn't work, and the error text in which to look for the cause."""

    finding: Finding
    evidence: str


def as_failure(finding: Finding) -> Failure:
    return Failure(finding, finding.message)


def _shows(evidence: str, symptom: str) -> bool:
    if not symptom or symptom not in evidence:
        return False
    # libfoo.so.1 must not be found in libfoo.so.12, nor `ray` in `array`.
    before = r"(?<![\w-])" if symptom[0].isalnum() else ""
    after = r"(?![\w-])" if symptom[-1].isalnum() else ""
    return re.search(before + re.escape(symptom) + after, evidence) is not None


def _symptoms(finding: Finding) -> list[str]:
    symptoms = list(finding.symptoms)
    # Only an absent distribution has its name for a path. Its modules and programs are gone too.
    if finding.check == "package" and "/" not in finding.path:
        stack = stack_of(finding.path)
        modules = (module.partition(".")[0] for module in (stack.imports if stack else ()))
        symptoms += [f"No module named '{module}" for module in modules]
        symptoms.append(f"{finding.path} is not on PATH")
    return symptoms


def _cause(findings: list[Finding], failure: Failure) -> int | None:
    effect = failure.finding
    ranked = [
        (
            finding.severity is not Severity.ERROR,
            not set(finding.chain) & {effect.path, *effect.chain},
            finding.path not in failure.evidence,
            index,
        )
        for index, finding in enumerate(findings)
        if finding.check not in _NEVER_CAUSES
        # A waiver excuses its own finding, never a required import or command that dies of it.
        if finding.severity is not Severity.WAIVED
        if any(_shows(failure.evidence, symptom) for symptom in _symptoms(finding))
    ]
    return min(ranked)[-1] if ranked else None


def fold(findings: Iterable[Finding], failures: Iterable[Failure]) -> list[Finding]:
    result = list(findings)
    for failure in failures:
        effect = failure.finding
        index = _cause(result, failure) if effect.severity is Severity.ERROR else None
        if index is None:
            result.append(effect)
            continue
        cause = result[index]
        details = [line for line in cause.details if line[0] != "inherited"]
        if sum(label == "so" for label, _ in details) < _SHOWN_EFFECTS:
            details.append(("so", effect.message))
        result[index] = replace(cause, severity=Severity.ERROR, details=tuple(details))
    return result
