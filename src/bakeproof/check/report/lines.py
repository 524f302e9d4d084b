"""The wording that every format shares."""

from collections.abc import Sequence

from bakeproof.check.finding import Finding
from bakeproof.check.report.model import Report
from bakeproof.contract.writer import REPEATED_TABLES, dump_table
from bakeproof.core.text import printable

CONTRACT_ORIGINS = {
    "given": "given by the build, or with --contract",
    "kept": "stored in the image",
    "inferred": "inferred (--print-contract shows it)",
}


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"


def first_few(names: Sequence[str], separator: str = ", ", room: int = 75) -> str:
    """As many as fit in `room` characters, at least one, and a count of the rest."""
    count = 1
    while count < len(names) and len(separator.join(names[: count + 1])) <= room:
        count += 1
    rest = f" and {len(names) - count} more" if count < len(names) else ""
    return separator.join(names[:count]) + rest


def never_served(name: str) -> str:
    return f"{printable(name)} was never seen to serve: its dry run didn't answer"


def tally(report: Report) -> str:
    errors, warnings = (
        counted(len(report.errors), "error"),
        counted(len(report.warnings), "warning"),
    )
    if report.inconclusive:
        errors += f", {len(report.inconclusive)} inconclusive"
    return f"{errors}, {warnings}, {len(report.waived)} waived"


def titled(finding: Finding) -> str:
    """The message with the path, for where a finding gets one line: files can share a message."""
    if finding.path in finding.message:
        return finding.message
    return f"{finding.message} ({finding.path})"


def labelled_lines(finding: Finding) -> list[tuple[str, str]]:
    """Everything below a finding's headline, safe to print."""
    chain = " -> ".join(finding.chain)
    lines = [("needed by", chain)] if chain else []
    if finding.path not in f"{finding.message} {chain}":
        lines.append(("in", finding.path))
    lines += finding.details
    if finding.features:
        lines.append(("affects", first_few(finding.features, room=150)))
    if finding.code:
        package = f", in package {finding.package}" if finding.package else ""
        lines.append(("code", finding.code + package))
    lines += [("fix", line) for line in _fix_lines(finding)]
    return [(printable(label), printable(text)) for label, text in lines]


def _fix_lines(finding: Finding) -> list[str]:
    """Edits stand in for the hint, which says the same in one line that isn't TOML."""
    if not finding.edits:
        return [finding.hint] if finding.hint else []
    lines = ["add to the contract:"]
    if any(edit.table not in REPEATED_TABLES for edit in finding.edits):
        lines = ["add to the contract, joining any table and list that it already has:"]
    for edit in finding.edits:
        lines += dump_table(edit.table, dict(edit.values)).splitlines()
    return lines
