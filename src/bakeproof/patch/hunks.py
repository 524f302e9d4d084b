"""Hunks: making them from two texts, and applying them with no fuzz."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass

CONTEXT = 3


def decode(data: bytes) -> str:
    """Text that encodes back to the same bytes, whatever the file's encoding."""
    return data.decode("utf-8", "surrogateescape")


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def split_lines(text: str) -> list[str]:
    """Lines with their ends. `str.splitlines` would also split at form feeds, as diff doesn't."""
    *whole, last = text.split("\n")
    return [line + "\n" for line in whole] + ([last] if last else [])


@dataclass(frozen=True)
class Hunk:
    # How many lines come before the hunk, in the old file and in the new.
    old_start: int
    new_start: int
    # Each starts with " ", "-" or "+", and keeps its line end if it has one.
    lines: tuple[str, ...]

    @property
    def old(self) -> list[str]:
        return [line[1:] for line in self.lines if line[0] != "+"]

    @property
    def new(self) -> list[str]:
        return [line[1:] for line in self.lines if line[0] != "-"]

    def reversed(self) -> "Hunk":
        swap = {" ": " ", "-": "+", "+": "-"}
        lines = tuple(swap[line[0]] + line[1:] for line in self.lines)
        return Hunk(self.new_start, self.old_start, lines)

    def __str__(self) -> str:
        old, new = _range(self.old_start, len(self.old)), _range(self.new_start, len(self.new))
        return f"@@ -{old} +{new} @@\n" + "".join(
            line if line.endswith("\n") else line + "\n\\ No newline at end of file\n"
            for line in self.lines
        )


def _range(start: int, count: int) -> str:
    return f"{start + 1 if count else start},{count}"


class Conflict(Exception):
    """A change that doesn't fit the file."""

    def __init__(self, path: str, reason: str, hunk: Hunk | None = None) -> None:
        super().__init__(f"{path}: {reason}")
        self.path = path
        self.reason = reason
        self.hunk = hunk

    def explain(self) -> str:
        shown = str(self.hunk or "").replace("\r", "").expandtabs(4)
        return "\n".join([f"  {self}", *(f"    {line[:-1]}" for line in split_lines(shown))])


def make_hunks(old_text: str, new_text: str) -> tuple[Hunk, ...]:
    old, new = split_lines(old_text), split_lines(new_text)
    if old == new:
        return ()
    hunks = []
    for group in difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(CONTEXT):
        lines: list[str] = []
        for tag, old_from, old_to, new_from, new_to in group:
            if tag == "equal":
                lines += (" " + line for line in old[old_from:old_to])
            else:
                lines += ("-" + line for line in old[old_from:old_to])
                lines += ("+" + line for line in new[new_from:new_to])
        hunks.append(Hunk(group[0][1], group[0][3], tuple(lines)))
    return tuple(hunks)


def apply_hunks(path: str, text: str, hunks: Sequence[Hunk]) -> str:
    """`text` with the hunks applied. Every context line must match, but for its line end."""
    lines = split_lines(text)
    bare = [_bare(line) for line in lines]
    result: list[str] = []
    done = 0
    moved = False
    for number, hunk in enumerate(hunks, 1):
        places = _places(bare, hunk, done)
        if hunk.old_start in places and not moved:
            start = hunk.old_start
        elif len(places) == 1:
            start = places[0]
        elif places:
            where = " and ".join(str(place + 1) for place in places[:4])
            reason = f"hunk {number} has moved and fits more than one place (lines {where})"
            raise Conflict(path, reason, hunk)
        else:
            raise Conflict(path, f"hunk {number} {_mismatch(bare, hunk)}", hunk)
        moved = start != hunk.old_start
        result += lines[done:start]
        done = start + len(hunk.old)
        result += _replacement(hunk, lines[start:done])
    return "".join(result + lines[done:])


def _bare(line: str) -> str:
    return line[:-2] + "\n" if line.endswith("\r\n") else line


def _places(bare: list[str], hunk: Hunk, first: int) -> list[int]:
    old = [_bare(line) for line in hunk.old]
    if not old:
        return [] if bare else [0]
    last = len(bare) - len(old)
    places = [
        at
        for at in range(first, last + 1)
        if bare[at] == old[0] and bare[at : at + len(old)] == old
    ]
    # Context on one side only means that the file ended there, which is context too.
    if _ends_file(hunk):
        return [at for at in places if at == last]
    if _starts_file(hunk):
        return [at for at in places if at == 0]
    return places


def _ends_file(hunk: Hunk) -> bool:
    unfinished = any(not line.endswith("\n") for line in hunk.lines)
    return unfinished or (hunk.lines[-1][0] != " " and hunk.lines[0][0] == " ")


def _starts_file(hunk: Hunk) -> bool:
    return hunk.old_start == 0 and hunk.lines[0][0] != " " and hunk.lines[-1][0] == " "


def _mismatch(bare: list[str], hunk: Hunk) -> str:
    """Name the first line that differs, where the hunk comes closest to fitting."""
    old = [_bare(line) for line in hunk.old]
    if not old:
        return "expects an empty file"

    def closeness(at: int) -> tuple[int, int]:
        pairs = zip(old, bare[at : at + len(old)], strict=False)
        same = sum(a == b and bool(a.strip()) for a, b in pairs)
        return same, -abs(at - hunk.old_start)

    best = max(range(len(bare)), key=closeness, default=0)
    if not closeness(best)[0]:
        return "matches nothing in the file"
    for index, expected in enumerate(old, best):
        if index == len(bare):
            return "runs past the end of the file"
        if bare[index] != expected:
            found, wanted = (_quoted(line) for line in (bare[index], expected))
            return f"doesn't match: line {index + 1} is {found}, and the hunk expects {wanted}"
    if _ends_file(hunk):
        return "expects the file to end after its last line"
    if _starts_file(hunk):
        return "expects the file to start with its first line"
    return "overlaps the hunk before it"


def _quoted(line: str) -> str:
    return repr(line[:-1]) if line.endswith("\n") else f"{line!r} with no newline"


def _replacement(hunk: Hunk, matched: list[str]) -> list[str]:
    """The hunk's new lines, with the file's line ends where the patch was saved with others."""
    convert = matched != hunk.old
    end = "\r\n" if matched and matched[0].endswith("\r\n") else "\n"
    existing = iter(matched)
    result = []
    for line in hunk.lines:
        if line[0] == " ":
            result.append(next(existing))
        elif line[0] == "-":
            next(existing)
        else:
            result.append(_bare(line[1:]).replace("\n", end) if convert else line[1:])
    return result
