"""Chooses what to install so that a base meets some requirements, moving none of its packages."""

import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from bakeproof.core.errors import FaultError
from bakeproof.install.pins import Pin, needed_by, parse_lock
from bakeproof.pyenv.distribution import Distribution
from bakeproof.pyenv.environment import PythonEnv
from bakeproof.pyenv.requirements import applies


def missing(python: PythonEnv, wanted: Sequence[Requirement]) -> list[Requirement]:
    """What is asked for, by name or as an extra, and absent. The base's own gaps aren't ours."""
    return [
        demand.requirement
        for demand in python.required(wanted).demands
        if demand.installed is None
        and (demand.by is None or _asked_for(demand.by, demand.extra, wanted))
    ]


def _asked_for(owner: Distribution, extra: str, wanted: Sequence[Requirement]) -> bool:
    return bool(extra) and any(canonicalize_name(r.name) == owner.name for r in wanted)


def choose(python: PythonEnv, wanted: Sequence[Requirement], lock: Sequence[Pin]) -> list[Pin]:
    absent = missing(python, wanted)
    if not absent:
        return []
    locked = needed_by(_for_this_machine(python, lock), (canonicalize_name(r.name) for r in absent))
    if not _lock_fits(python, absent, locked):
        print("resolving against the base's own versions", file=sys.stderr)
        locked = _resolve(python, absent, lock)
    return [pin for pin in locked if python.distribution(pin.name) is None]


def _for_this_machine(python: PythonEnv, lock: Sequence[Pin]) -> list[Pin]:
    return [
        pin
        for pin in lock
        if not pin.marker
        or applies(Requirement(f"x; {pin.marker}"), "", python.marker_environments)
    ]


def _lock_fits(python: PythonEnv, absent: Sequence[Requirement], locked: Sequence[Pin]) -> bool:
    """True for a base that was built from this lock, or that agrees with it where they meet."""
    versions = {pin.name: pin.version for pin in locked}
    for requirement in absent:
        version = versions.get(canonicalize_name(requirement.name))
        if version is None or not requirement.specifier.contains(version, prereleases=True):
            return False
    held = (python.distribution(name) for name in versions)
    return all(found.version == versions[found.name] for found in held if found)


def _resolve(python: PythonEnv, absent: Sequence[Requirement], lock: Sequence[Pin]) -> list[Pin]:
    """uv sees each of the base's packages as a stub wheel, and the lock as preferences."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        stubs = filter(None, (_stub(python, found, folder) for found in python.distributions))
        (folder / "base").write_text("".join(stubs))
        (folder / "wanted").write_text("".join(f"{_unconditional(r)}\n" for r in absent))
        solution = folder / "solution.txt"
        solution.write_text("".join(pin.render() for pin in lock))
        command = ["uv", "pip", "compile", "--quiet", "--no-config", "--generate-hashes", "wanted"]
        command += [
            "--constraints=base",
            f"--output-file={solution}",
            f"--python={python.executable}",
        ]
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if result.returncode:
            names = ", ".join(sorted({requirement.name for requirement in absent}))
            raise FaultError(
                f"can't add {names} and keep the base's own versions:\n{result.stderr.strip()}",
                fix="ask for a version that fits the base, or check the network and PACKAGE_INDEX",
            )
        return parse_lock(solution.read_text())


def _unconditional(requirement: Requirement) -> str:
    return str(requirement).partition(";")[0]


def _stub(python: PythonEnv, found: Distribution, folder: Path) -> str | None:
    """A constraint to a wheel that needs only what the package's extras would add to the base.

    So an editable or vendor's build needn't be on any index, and its unmet requirements don't
    stop the resolver.
    """
    try:
        version = Version(found.version)
    except InvalidVersion:
        return None
    requires = [
        str(needed)
        for needed in found.requires
        if "extra" in str(needed.marker) and not needed.url and not python.distribution(needed.name)
    ]
    wheel = write_stub(folder, found.name, str(version), found.extras, requires)
    return f"{found.name} @ {wheel.as_uri()}\n"


def write_stub(
    folder: Path, name: str, version: str, extras: Iterable[str], requires: Iterable[str]
) -> Path:
    """A wheel that holds only metadata, to stand for a package before the resolver."""
    stem = f"{name.replace('-', '_')}-{version}"
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    lines += [f"Provides-Extra: {extra}" for extra in sorted(extras)]
    lines += [f"Requires-Dist: {needed}" for needed in requires]
    wheel = folder / f"{stem}-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr(f"{stem}.dist-info/METADATA", "\n".join(lines) + "\n")
        archive.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")
        archive.writestr(f"{stem}.dist-info/RECORD", "")
    return wheel
