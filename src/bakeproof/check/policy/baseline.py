"""The findings that a base image had before the overlay."""

import json
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement

from bakeproof.check.finding import Finding, Severity
from bakeproof.check.image.subject import Subject
from bakeproof.contract.model import Contract
from bakeproof.core.errors import BakeproofError

SCHEMA = 1
MAX_BYTES = 32 << 20
Baseline = frozenset[tuple[str, str, str]]


def dump_baseline(baseline: Baseline) -> str:
    rows = [{"check": c, "path": p, "message": m} for c, p, m in sorted(baseline)]
    return json.dumps({"schema": SCHEMA, "findings": rows}, indent=2) + "\n"


def load_baseline(path: Path) -> Baseline:
    try:
        with path.open("rb") as file:
            return parse_baseline(file.read(MAX_BYTES + 1), str(path))
    except OSError as error:
        raise BakeproofError(f"can't read the baseline {path}: {error.strerror}") from None


def parse_baseline(data: bytes, source: str) -> Baseline:
    try:
        if len(data) > MAX_BYTES:
            raise ValueError(f"it holds more than {MAX_BYTES:,} bytes")
        document = json.loads(data)
        if document["schema"] != SCHEMA:
            raise ValueError(f"its schema is {document['schema']!r}, not {SCHEMA}")
        rows = document["findings"]
        return frozenset((str(r["check"]), str(r["path"]), str(r["message"])) for r in rows)
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise BakeproofError(
            f"{source} is not a baseline: {error}", fix="write it with --write-baseline"
        ) from None


def baseline_of(findings: Iterable[Finding]) -> Baseline:
    return frozenset((finding.check, finding.path, finding.message) for finding in findings)


def contract_for_base(subject: Subject) -> Contract:
    """The contract without the distributions, versions and extras that the overlay must add.

    Their absence is no fault of the base, and must never pass for an inherited one.
    """
    python = subject.python
    names = (requirement.name for requirement in subject.contract.distributions)
    present = tuple(Requirement(name) for name in names if python and python.distribution(name))
    return replace(subject.contract, distributions=present)


def inherit(findings: Iterable[Finding], baseline: Baseline, subject: Subject) -> list[Finding]:
    """Turn the errors that the base already had into warnings."""
    contract = subject.contract
    files = {subject.root.resolve(path) or path for path in contract.files}
    starts = {*contract.imports, *contract.commands, *contract.files, *files}

    def is_inherited(finding: Finding) -> bool:
        if (finding.check, finding.path, finding.message) not in baseline:
            return False
        # What keeps a required import, command or file from loading is never excused.
        stops_loading = finding.check in ("library", "symbol")
        return not (stops_loading and starts & {finding.path, *finding.chain[:1]})

    return [
        replace(f, severity=Severity.WARNING, details=(*f.details, ("inherited", "from the base")))
        if f.severity is Severity.ERROR and is_inherited(f)
        else f
        for f in findings
    ]
