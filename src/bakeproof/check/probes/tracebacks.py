"""A Python exception as data, and how to get one from a printed traceback."""

import re
from dataclasses import dataclass

from bakeproof.core.text import TERMINAL_CODE

_MAX_SUMMARY = 400
_FRAME = re.compile(r' +File "([^"]+)", line (\d+)(?:, in (.+))?')
_LAST_LINE = re.compile(r"([A-Za-z_][\w.]*(?:\(\w+\))?)(?::.*)?")
_HEADING = "Traceback (most recent call last):"
# The lines with which Python joins the tracebacks of one chain.
_CHAINED = re.compile(r"^(The above exception was the direct|During handling of the above)", re.M)
_CHANGING = (
    (TERMINAL_CODE, ""),
    (re.compile(r"\b0x[0-9a-f]{8,}\b"), "0x..."),
    (re.compile(r"\d{4}-\d\d-\d\d[T _]\d\d[:-]\d\d[:-]\d\d[\d.,_]*Z?"), "TIME"),
    (re.compile(r"\b(pid[=: ]+)\d+", re.IGNORECASE), r"\1N"),
    (re.compile(r"/(tmp|bakeproof-)[a-z0-9_]{8}\b"), r"/\1..."),
)


@dataclass(frozen=True)
class Frame:
    file: str
    line: int
    function: str = ""


@dataclass(frozen=True)
class Raised:
    type: str  # without its module
    summary: str  # "Type: message"
    frames: tuple[Frame, ...]  # the innermost last
    causes: tuple[str, ...] = ()  # the summaries of its chain, the root last
    about: str = ""  # the file that defines the object that it concerns
    # Each driver's file that the process opened, with the source file that did.
    device_uses: tuple[tuple[str, str], ...] = ()


def steady(text: str) -> str:
    """One line, without what differs from run to run, since a report must not."""
    for pattern, replacement in _CHANGING:
        text = pattern.sub(replacement, text)
    return " ".join(text.split())[:_MAX_SUMMARY]


def parse_traceback(output: str) -> Raised | None:
    """The last exception that `output` shows."""
    chain: list[Raised] = []
    is_chained = False
    for block in output.split(_HEADING)[1:]:
        if raised := _parse_block(block):
            chain = [raised, *chain] if is_chained else [raised]
        is_chained = _CHAINED.search(block) is not None
    if not chain:
        return None
    last, *causes = chain
    return Raised(last.type, last.summary, last.frames, tuple(one.summary for one in causes))


def _parse_block(block: str) -> Raised | None:
    frames = []
    for line in block.splitlines():
        if frame := _FRAME.fullmatch(line):
            if not frame[1].startswith("<frozen importlib"):
                frames.append(Frame(frame[1], int(frame[2]), frame[3] or ""))
        elif last := _LAST_LINE.fullmatch(line):
            return Raised(last[1].rpartition(".")[2], steady(line), tuple(frames))
    return None
