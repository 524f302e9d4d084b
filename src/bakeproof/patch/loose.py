"""Applies hunks whose context is a little wrong. Only `patch import` does, and never a build."""

from collections.abc import Iterator, Sequence

from bakeproof.patch.hunks import Conflict, Hunk, Lines, mismatch, replacement, split_lines


def apply_loosely(path: str, text: str, hunks: Sequence[Hunk]) -> tuple[str, list[str]]:
    """The new text, and how each hunk was placed. The lines that a hunk removes must match."""
    lines = split_lines(text)
    file = Lines(_trimmed(lines))
    placed: list[tuple[int, Hunk]] = []
    notes = []
    offset = 0
    for number, hunk in enumerate(hunks, 1):
        try:
            at, lead, fitted = _place(file, hunk, hunk.old_start + offset)
        except _NoPlace as reason:
            why = str(reason) or mismatch(Lines(lines), hunk)
            raise Conflict(path, f"hunk {number} {why}", hunk) from None
        offset = at - lead - hunk.old_start
        how = [f"moved by {offset:+}"] if offset else []
        if ignored := len(hunk.lines) - len(fitted.lines):
            how.append(f"ignoring {ignored} of its lines of context")
        if lines[at : at + len(fitted.old)] != fitted.old:
            how.append("ignoring space at the ends of lines")
        notes.append(f"{path}: hunk {number} at line {at + 1}, {', '.join(how) or 'exactly'}")
        first, changes = _changes_only(fitted)
        placed.append((at + first, changes))
    return _spliced(path, lines, placed), notes


class _NoPlace(Exception):
    pass


def _trimmed(lines: Sequence[str]) -> list[str]:
    return [line.rstrip() + "\n" for line in lines]


def _place(file: Lines, hunk: Hunk, expected: int) -> tuple[int, int, Hunk]:
    """Where it goes, how many lines it lost at its start, and what is left of it."""
    if not hunk.old:
        if file.bare:
            raise _NoPlace
        return 0, 0, hunk
    for lead, fitted in _with_less_context(hunk):
        places = file.find(_trimmed(fitted.old))
        # With less context, an addition would fit beside itself.
        done = file.find(_trimmed(fitted.new)) if any(map(str.strip, fitted.new)) else []
        if done and (len(fitted.new) > len(fitted.old) or (not places and fitted == hunk)):
            around = range(len(fitted.new) - len(fitted.old) + 1)
            if all(any(at - start in around for start in done) for at in places):
                raise _NoPlace(f"seems to be in the file already, at line {done[0] + 1}")
        if expected + lead in places:
            return expected + lead, lead, fitted
        if len(places) == 1:
            return places[0], lead, fitted
        if places:
            where = " and ".join(str(place + 1) for place in places[:4])
            raise _NoPlace(f"has moved and fits more than one place (lines {where})")
    raise _NoPlace


def _with_less_context(hunk: Hunk) -> Iterator[tuple[int, Hunk]]:
    """The hunk, then with ever more cut off its ends, while a line is left that shows its place."""
    before, changes = _changes_only(hunk)
    after = len(hunk.lines) - before - len(changes.lines)
    cuts = ((lead, tail) for lead in range(before + 1) for tail in range(after + 1))
    for lead, tail in sorted(cuts, key=lambda cut: (sum(cut), cut)):
        lines = hunk.lines[lead : len(hunk.lines) - tail]
        fitted = Hunk(hunk.old_start + lead, hunk.new_start + lead, lines)
        if not lead + tail or any(map(str.strip, fitted.old)):
            yield lead, fitted


def _changes_only(hunk: Hunk) -> tuple[int, Hunk]:
    """The length of its leading context, and the hunk without the context at its ends."""
    changed = [index for index, line in enumerate(hunk.lines) if line[0] != " "]
    return changed[0], Hunk(0, 0, hunk.lines[changed[0] : changed[-1] + 1])


def _spliced(path: str, lines: list[str], placed: list[tuple[int, Hunk]]) -> str:
    end = "\r\n" if lines and lines[0].endswith("\r\n") else "\n"
    result: list[str] = []
    done = 0
    for at, hunk in sorted(placed, key=lambda one: one[0]):
        if at < done:
            raise Conflict(path, f"two hunks change line {at + 1}")
        result += lines[done:at]
        done = at + len(hunk.old)
        result += replacement(hunk, lines[at:done], end if lines else None)
    result += lines[done:]
    # A last line without its newline may no longer be the last.
    return "".join(n if n.endswith("\n") else n + end for n in result[:-1]) + "".join(result[-1:])
