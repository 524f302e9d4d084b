"""Phrases that several native findings share."""

import json
from collections.abc import Iterable


def some(items: Iterable[str], most: int = 3, separator: str = ", ") -> str:
    """`a, b, c and 2 more`."""
    unique = list(dict.fromkeys(items))
    shown = separator.join(unique[:most])
    return shown if len(unique) <= most else f"{shown} and {len(unique) - most} more"


def quoted(text: str) -> str:
    """As a TOML string, for a fix that can be pasted into the contract."""
    return json.dumps(text, ensure_ascii=False)
