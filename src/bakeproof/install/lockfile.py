"""Reads and writes locks: pip's requirements format, with hashes and `# via` lines."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from bakeproof.core.errors import BakeproofError


@dataclass(frozen=True)
class Pin:
    name: str
    version: str
    marker: str
    hashes: tuple[str, ...]
    # The packages that need it.
    via: tuple[str, ...]

    def render(self, with_via: bool = True) -> str:
        head = f"{self.name}=={self.version}" + (f" ; {self.marker}" if self.marker else "")
        text = " \\\n    ".join([head, *(f"--hash={digest}" for digest in self.hashes)]) + "\n"
        return text + (f"    # via {', '.join(self.via)}\n" if self.via and with_via else "")


_PIN = re.compile(r"([\w.-]+)==([^\s;\\]+)\s*(?:;([^\\#]*))?")


def parse_lock(text: str) -> list[Pin]:
    """Also reads the output of `uv pip compile --annotation-style line`."""
    pins = []
    for block in re.split(r"\n(?=\S)", text):
        if match := _PIN.match(block):
            via = re.search(r"# via (.*)", block)
            names = via[1].split(", ") if via else []
            pins.append(
                Pin(
                    name=canonicalize_name(match[1]),
                    version=match[2],
                    marker=(match[3] or "").strip(),
                    hashes=tuple(re.findall(r"--hash=(\S+)", block)),
                    via=tuple(name for name in names if re.fullmatch(r"\w[\w.-]*", name)),
                )
            )
    return pins


def needed_by(pins: Iterable[Pin], roots: Iterable[str]) -> list[Pin]:
    """The pins of `roots` and of everything that they need."""
    pins = list(pins)
    reached = set(roots)
    while more := {p.name for p in pins if p.name not in reached and reached.intersection(p.via)}:
        reached |= more
    return [pin for pin in pins if pin.name in reached]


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
