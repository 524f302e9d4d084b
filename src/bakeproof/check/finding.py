"""What a check reports."""

import enum
from dataclasses import dataclass


class Severity(str, enum.Enum):
    ERROR = "error"
    WARNING = "warning"
    WAIVED = "waived"


@dataclass(frozen=True)
class Finding:
    """One cause.

    `check`, `path` and `message` identify it: waivers match them, and a baseline compares them.
    """

    check: str
    severity: Severity
    path: str
    message: str
    hint: str
    # What leads to the fault, starting from what the contract requires.
    chain: tuple[str, ...] = ()
    # Labelled lines, such as ("searched", "ld.so.cache, /lib").
    details: tuple[tuple[str, str], ...] = ()
    # Words that a program which dies of this fault prints, such as the missing library, symbol or
    # name. A failed probe whose error holds one of them is folded into this finding.
    symptoms: tuple[str, ...] = ()
