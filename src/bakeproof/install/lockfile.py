"""Reads the two kinds of file in pip's format: requirements files, and locks."""

import re
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from bakeproof.core.errors import BakeproofError
from bakeproof.install.pins import parse_lock as parse_lock


def requirement_lines(file: Path, _parents: tuple[Path, ...] = ()) -> list[str]:
    """The lines of a requirements file, without comments, and with `-r` files read in."""
    if file.resolve() in _parents:
        raise BakeproofError(f"{file} includes itself")
    try:
        text = file.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise BakeproofError(f"can't read the requirements: {error}") from error
    lines = []
    for raw in text.splitlines():
        line = re.sub(r"(^|\s)#.*", "", raw).strip()
        if included := re.fullmatch(r"(?:-r|--requirement)[ =]*(.+)", line):
            lines += requirement_lines(file.parent / included[1], (*_parents, file.resolve()))
        elif line:
            lines.append(line)
    return lines


def read_requirements(file: Path) -> list[Requirement]:
    requirements = []
    for line in requirement_lines(file):
        try:
            requirements.append(Requirement(line))
        except InvalidRequirement as error:
            raise BakeproofError(
                f"{file.name}: {line!r} is not a requirement",
                fix="write one `name[extra]==version` a line; the only option is `-r FILE`",
            ) from error
    return requirements
