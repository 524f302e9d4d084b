"""Resolves each NAME.in among the recipes into NAME.lock, and tells when a lock is stale.

NAME.in is a requirements file whose `# key: value` comments say how to resolve it. `${VARIABLES}`
in it come from the build arguments of the bake target `NAME-base`, so a version is stated once.
"""

import hashlib
import logging
import re
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from string import Template

import tomli

from bakeproof.core.architectures import SUPPORTED
from bakeproof.core.atomic import write_file
from bakeproof.core.errors import BakeproofError
from bakeproof.host.tools.uv_client import run_uv
from bakeproof.install.lockfile import requirement_lines
from bakeproof.install.pins import Pin, parse_lock

_log = logging.getLogger(__name__)

_DEFAULTS = {
    "python": "3.13",
    "glibc": "2.40",
    "machines": " ".join(architecture.uname for architecture in SUPPORTED),
    "overrides": "",
    "excludes": "",
    "target": "",
    "dependencies": "yes",
    "project": "",
}


@dataclass(frozen=True)
class LockSource:
    file: Path
    settings: Mapping[str, str]

    @classmethod
    def read(cls, file: Path) -> "LockSource":
        comments = re.findall(r"^# (\w+): (.*?)\s*$", file.read_text("utf-8-sig"), re.MULTILINE)
        return cls(file, {**_DEFAULTS, **{k: v for k, v in comments if k in _DEFAULTS}})

    @property
    def name(self) -> str:
        return self.file.stem

    @property
    def lock(self) -> Path:
        return self.file.with_suffix(".lock")

    @property
    def target(self) -> str:
        return self.settings["target"] or f"{self.name}-base"

    def inputs(self, variables: Mapping[str, str]) -> dict[str, str]:
        """The text of each file that the resolver gets."""
        files = {"requirements": self.file}
        files |= {
            kind: self.file.parent / self.settings[kind]
            for kind in ("overrides", "excludes")
            if self.settings[kind]
        }
        lines = {kind: requirement_lines(file) for kind, file in files.items()}
        if self.settings["project"]:
            lines["requirements"] += _project_requirements(
                self.file.parent / self.settings["project"]
            )
        try:
            return {
                kind: Template("\n".join(sorted(text))).substitute(variables)
                for kind, text in lines.items()
            }
        except KeyError as error:
            raise BakeproofError(
                f"{self.file} uses {error}, which the bake target {self.target} doesn't set",
                fix="add the line to docker-bake.hcl first",
            ) from error


def _project_requirements(pyproject: Path) -> list[str]:
    document = tomli.loads(pyproject.read_text())
    project = document["project"]
    groups = [*project["optional-dependencies"].values(), *document["dependency-groups"].values()]
    return [*project["dependencies"], *(line for group in groups for line in group)]


def is_current(source: LockSource, variables: Mapping[str, str]) -> bool:
    """Needs no network: the header holds a digest of the inputs and of the pins."""
    if not source.lock.exists():
        _log.debug("%s is stale: it doesn't exist", source.lock)
        return False
    text = source.lock.read_text("utf-8-sig")
    current = _digest(source, variables, parse_lock(text)) in text
    verdict = "matches" if current else "doesn't match"
    _log.debug("the digest in %s %s its pins and %s", source.lock, verdict, source.file.name)
    return current


def update(source: LockSource, variables: Mapping[str, str], upgrade: bool = False) -> None:
    """Keeps the versions already locked where they still fit, unless told to upgrade."""
    preferred = [] if upgrade else _preferences(source)
    machines = source.settings["machines"].split()
    solutions = {}
    for machine in machines:
        _log.debug("resolving %s for %s", source.file, machine)
        solutions[machine] = _resolve(source, variables, machine, preferred)
        preferred = solutions[machine] + preferred
    pins = solutions.get("any") or _merge(solutions)
    header = (
        f"# Written by `bakeproof lock` from {source.file.name}, for {' and '.join(machines)}.\n"
        f"# {_digest(source, variables, pins)}\n"
    )
    write_file(source.lock, header + "".join(pin.render() for pin in pins))


def _preferences(source: LockSource) -> list[Pin]:
    """A new line starts from a sibling's versions, so that the two share layers."""
    siblings = [file.with_suffix(".lock") for file in sorted(source.file.parent.glob("*.in"))]
    lock = next((lock for lock in (source.lock, *siblings) if lock.exists()), None)
    if lock is None:
        _log.debug("no lock in %s, so no version is preferred", source.file.parent)
        return []
    _log.debug("preferring the versions in %s", lock)
    return parse_lock(lock.read_text("utf-8-sig"))


def _digest(source: LockSource, variables: Mapping[str, str], pins: list[Pin]) -> str:
    chosen = sorted(
        (key, value) for key, value in source.settings.items() if value != _DEFAULTS[key]
    )
    content = repr((chosen, source.inputs(variables), [pin.render() for pin in pins]))
    return f"digest: {hashlib.sha256(content.encode()).hexdigest()}"


def _resolve(
    source: LockSource, variables: Mapping[str, str], machine: str, preferred: list[Pin]
) -> list[Pin]:
    settings = source.settings
    command = ["pip", "compile", "requirements"]
    command += ["--generate-hashes", "--annotation-style=line", "--output-file=solution.txt"]
    # With no interpreter named, uv would try to download that version of Python.
    command += [f"--python={sys.executable}", f"--python-version={settings['python']}"]
    platform = f"{machine}-manylinux_{settings['glibc'].replace('.', '_')}"
    command += ["--universal" if machine == "any" else f"--python-platform={platform}"]
    if settings["dependencies"] == "no":
        command.append("--no-deps")
    with tempfile.TemporaryDirectory(prefix="bakeproof-lock-") as scratch:
        for kind, text in source.inputs(variables).items():
            Path(scratch, kind).write_text(text)
            if kind != "requirements":
                command.append(f"--{kind}={kind}")
        solution = Path(scratch, "solution.txt")
        versions = {pin.name: pin.version for pin in reversed(preferred)}
        solution.write_text("".join(f"{name}=={version}\n" for name, version in versions.items()))
        if reason := run_uv(command, scratch):
            raise BakeproofError(
                f"can't resolve {source.file} for {machine}:\n{reason}",
                fix="change the versions, or override a requirement and say why",
            )
        return parse_lock(solution.read_text())


def _merge(solutions: Mapping[str, list[Pin]]) -> list[Pin]:
    """One list for all machines, with a marker on what only some of them get."""
    found: dict[tuple[str, str], dict[str, Pin]] = {}
    for machine, pins in solutions.items():
        for pin in pins:
            found.setdefault((pin.name, pin.version), {})[machine] = pin
    merged = []
    for _, by_machine in sorted(found.items()):
        marker = " or ".join(f"platform_machine == '{machine}'" for machine in by_machine)
        merged.append(
            replace(
                next(iter(by_machine.values())),
                marker=marker if len(by_machine) < len(solutions) else "",
                hashes=tuple(sorted({h for pin in by_machine.values() for h in pin.hashes})),
                via=tuple(sorted({name for pin in by_machine.values() for name in pin.via})),
            )
        )
    return merged
