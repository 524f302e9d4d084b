"""The wording that every format shares."""

from bakeproof.check.finding import Finding
from bakeproof.check.report.model import Report
from bakeproof.core.text import printable

CONTRACT_ORIGINS = {
    "given": "the given contract",
    "kept": "the contract kept in the image",
    "inferred": "an inferred contract (--print-contract shows it)",
}


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def tally(report: Report) -> str:
    errors, warnings = (
        counted(len(report.errors), "error"),
        counted(len(report.warnings), "warning"),
    )
    return f"{errors}, {warnings}, {len(report.waived)} waived"


def titled(finding: Finding) -> str:
    """The message with the path, for where a finding gets one line: files can share a message."""
    return finding.message + f" ({finding.path})" * (finding.path not in finding.message)


def labelled_lines(finding: Finding) -> list[tuple[str, str]]:
    """Everything below a finding's headline, safe to print."""
    chain = " -> ".join(finding.chain)
    lines = [("needed by", chain)] if chain else []
    if finding.path not in f"{finding.message} {chain}":
        lines.append(("in", finding.path))
    lines += [*finding.details, *([("fix", finding.hint)] if finding.hint else [])]
    return [(printable(label), printable(text)) for label, text in lines]
