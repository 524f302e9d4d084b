"""Asks uv which releases to add to a base, and which of their files fit it."""

import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import tomli
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from bakeproof.core.errors import BakeproofError
from bakeproof.host.requirements.base import Held, Platform
from bakeproof.host.requirements.indexes import Indexes, file_name
from bakeproof.host.requirements.reader import Wanted
from bakeproof.host.requirements.sources import Wheel
from bakeproof.install.additions import write_stub
from bakeproof.install.pins import Pin, lines_that_pin_nothing, parse_lock

# The versions of glibc that uv has a platform for.
_GLIBC_MINORS = (17, 28, *range(31, 41))


@dataclass(frozen=True)
class Solution:
    # What the indexes are to give, without hashes.
    pins: list[Pin]
    warnings: list[str]


@dataclass(frozen=True)
class File:
    url: str
    hash: str  # empty if the index gives none


def resolve(
    wanted: Sequence[Wanted],
    wheels: Sequence[Wheel],
    indexes: Indexes,
    platform: Platform,
    preferred: Mapping[str, str],
) -> Solution:
    """The base keeps its versions, but for those that a line asks to be otherwise.

    Another vLLM needs other releases of much else, so with one they are only preferred.
    """
    given = {wheel.name for wheel in wheels}
    held = {name: one for name, one in platform.packages.items() if _version(one.version)}
    replaced = given | {
        one.name
        for one in wanted
        if one.name in held and not one.specifier.contains(held[one.name].version, prereleases=True)
    }
    kept = {name: one for name, one in held.items() if name not in replaced}
    is_loose = "vllm" in replaced
    with tempfile.TemporaryDirectory(prefix="bakeproof-lock-") as scratch:
        folder = Path(scratch)
        (stubs := folder / "stubs").mkdir()
        limits = [
            str(one) for one in indexes.requirements.constraints if platform.meets(one.marker)
        ]
        for wheel in wheels:
            requires = _without_urls(wheel.requires, given)
            stub = write_stub(stubs, wheel.name, wheel.version, wheel.extras, requires)
            limits.append(f"{wheel.name} @ {stub.as_uri()}")
        exact = [_stand_in(name, one, wanted, stubs) for name, one in kept.items()]
        versions = {**preferred, **{name: one.version for name, one in kept.items()}}
        files = {
            "requirements": [str(one) for one in wanted],
            "constraints": limits if is_loose else [*limits, *exact],
            **_as_the_base_was_resolved(platform, wanted),
            "solution.txt": [f"{name}=={version}" for name, version in versions.items()],
        }
        for name, lines in files.items():
            (folder / name).write_text("".join(f"{line}\n" for line in lines))
        command = [*_compile(indexes, platform), "--annotation-style=line", "-osolution.txt"]
        command += [
            f"--{kind}={kind}" for kind in ("constraints", "overrides", "excludes") if files[kind]
        ]
        warnings = indexes.uv(
            command,
            folder,
            failure=f"can't resolve {indexes.requirements.file} for {platform}",
            fix="check the indexes and their logins; if a version of the base's is in the way, "
            "give that package a line of its own",
            links=[stubs.as_uri()] if is_loose else [],
        )
        solution = (folder / "solution.txt").read_text()
    for line in lines_that_pin_nothing(solution):
        if stubs.as_uri() not in line:
            raise BakeproofError(
                f"a package needs {line.partition('  #')[0]}",
                fix="add that line to the requirements",
            )
    pins = [
        pin
        for pin in parse_lock(solution)
        if pin.name not in kept or Version(pin.version) != Version(kept[pin.name].version)
    ]
    return Solution(pins, warnings)


def _version(text: str) -> Version | None:
    try:
        return Version(text)
    except InvalidVersion:
        return None


def _parsed(lines: Iterable[str]) -> list[Requirement]:
    """An installed package can have a requirement that no longer parses."""
    found = []
    for line in lines:
        try:
            found.append(Requirement(line))
        except InvalidRequirement:
            continue
    return found


def _without_urls(requires: Sequence[str], given: set[str]) -> list[str]:
    """Those packages have been fetched already."""
    parsed = _parsed(requires)
    for needed in parsed:
        if canonicalize_name(needed.name) in given:
            needed.url = None
    return list(map(str, parsed))


def _stand_in(name: str, held: Held, wanted: Sequence[Wanted], stubs: Path) -> str:
    """A vendor's build is on no index, and what it lacks already isn't the team's to add."""
    if held.requires is None:
        return f"{name}=={held.version}"
    of_extras = [str(r) for r in _parsed(held.requires) if "extra" in str(r.marker) and not r.url]
    extras = set(held.extras)
    if held.published_as:
        extras = {extra for one in wanted if one.name == name for extra in one.extras}
        of_extras = [f"{held.published_as}[{extra}]; extra == '{extra}'" for extra in extras]
    stub = write_stub(stubs, name, str(Version(held.version)), extras, of_extras)
    return f"{name} @ {stub.as_uri()}"


def _as_the_base_was_resolved(platform: Platform, wanted: Sequence[Wanted]) -> dict[str, list[str]]:
    """Our overrides and exclusions hold, but never against a line of the team's."""
    limited = {one.name: str(one) for one in wanted if one.specifier or one.location}

    def name_of(line: str) -> str:
        return canonicalize_name(Requirement(line).name)

    named = {one.name for one in wanted}
    return {
        "overrides": [limited.get(name_of(line), line) for line in platform.overrides],
        "excludes": [line for line in platform.excludes if name_of(line) not in named],
    }


def _compile(indexes: Indexes, platform: Platform) -> list[str]:
    minor = max(m for m in _GLIBC_MINORS if m <= max(17, int(platform.glibc.split(".")[1])))
    # With no interpreter named, uv would try to download that version of Python.
    command = ["pip", "compile", "requirements", f"--python={sys.executable}"]
    command += [f"--python-version={platform.python}"]
    command += [f"--python-platform={platform.machine}-manylinux_2_{minor}"]
    option = indexes.requirements.option
    if option("--pre"):
        command.append("--prerelease=allow")
    for name in ("--only-binary", "--no-binary"):
        command += [f"{name}={one}" for value in option(name) for one in value.split(",")]
    return command


def locate(pins: Sequence[Pin], indexes: Indexes, platform: Platform) -> dict[str, list[File]]:
    """The files of each release that the base can use, best first. A source archive is last."""
    if not pins:
        return {}
    with tempfile.TemporaryDirectory(prefix="bakeproof-lock-") as scratch:
        folder = Path(scratch)
        (folder / "requirements").write_text("".join(f"{p.name}=={p.version}\n" for p in pins))
        indexes.uv(
            [*_compile(indexes, platform), "--no-deps", "-opylock.toml"],
            folder,
            failure="can't find the locked packages",
            fix="check the indexes and their logins",
        )
        packages = tomli.loads((folder / "pylock.toml").read_text())["packages"]
    ranks = {tag: rank for rank, tag in reversed(list(enumerate(platform.wheel_tags())))}

    def file_of(entry: Mapping[str, object]) -> File:
        hashes = entry.get("hashes")
        digest = hashes.get("sha256") if isinstance(hashes, dict) else None
        url = entry.get("url") or (folder / str(entry["path"])).resolve().as_uri()
        return File(str(url), f"sha256:{digest}" if digest else "")

    def rank_of(file: File) -> int:
        tags = parse_wheel_filename(file_name(file.url))[3]
        return min(ranks.get(tag, len(ranks)) for tag in tags)

    located = {}
    for package in packages:
        wheels = sorted(map(file_of, package.get("wheels", ())), key=rank_of)
        files = [wheel for wheel in wheels if rank_of(wheel) < len(ranks)]
        located[package["name"]] = files + [file_of(s) for s in [package.get("sdist")] if s]
    return located
