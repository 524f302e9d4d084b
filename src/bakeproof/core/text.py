"""Helpers for messages that quote other people's text."""

import difflib
import re
from collections.abc import Iterable, Sequence

from bakeproof.core.escape import printable as printable

TERMINAL_CODE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


def nearest(word: str, choices: Iterable[str]) -> str | None:
    """The choice that `word` is most likely a typo of."""
    matches = difflib.get_close_matches(word, list(choices), n=1)
    return matches[0] if matches else None


def human_size(size: float) -> str:
    """Decimal units, as Docker prints them."""
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if abs(size) >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size:.0f} B"


def table(rows: Sequence[Sequence[str]]) -> str:
    """Aligned columns that never wrap, so that a tag can be copied and a line searched."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
