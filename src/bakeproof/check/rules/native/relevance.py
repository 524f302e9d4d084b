"""Whether a fault touches what the contract requires, is only worth a warning, or is no fault."""

import posixpath
import re
from dataclasses import dataclass, replace
from functools import cached_property

from bakeproof.check.rules.native.attempt import Attempt, Fault, Refusal, Refused
from bakeproof.check.rules.native.entries import Entry, Kind, Need
from bakeproof.check.rules.native.survey import Survey
from bakeproof.core.image_paths import DEFAULT_PATH
from bakeproof.elf.dynamic import Elf
from bakeproof.profiles.packages import OPTIONAL_BACKENDS

_BUILD_NUMBER = re.compile(r"(?:torch|pt|cu|cuda|rocm|hip)_?\d[\d_]*")


@dataclass(frozen=True)
class Case:
    """One fault, as met in one attempt."""

    attempt: Attempt
    fault: Fault
    required: bool


class Relevance:
    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._subject = survey.subject
        self._owners = survey.inventory.owners

    def cases(self) -> list[Case]:
        """The required ones first, and the most firmly required before the rest."""
        cases = []
        for attempt in self._survey.attempts:
            if not attempt.faults:
                continue
            entry = attempt.entry
            required = entry.need is Need.NAMED
            if not required and self._is_spare(attempt):
                continue
            if not required and not _is_optional_backend(attempt):
                required = self._belongs_to_required(attempt)
                if not required and (chain := self._imported_through(entry)):
                    attempt, required = replace(attempt, entry=replace(entry, chain=chain)), True
            cases += [Case(attempt, fault, required) for fault in attempt.faults]
        return sorted(cases, key=lambda case: (not case.required, -case.attempt.entry.need))

    def _is_spare(self, attempt: Attempt) -> bool:
        """Device code, or one of several builds from which a package picks the one that fits."""
        entry, first = attempt.entry, attempt.faults[0]
        if isinstance(first, Refused) and first.why is Refusal.MACHINE:
            folders = self._subject.env.get("PATH", DEFAULT_PATH).split(":")
            on_path = posixpath.dirname(entry.path) in map(self._subject.root.resolve, folders)
            is_run = entry.kind is Kind.PROGRAM and (on_path or bool(entry.need))
            return not (is_run or entry.kind is Kind.EXTENSION)
        if isinstance(first, Refused) and not entry.need and entry.kind is not Kind.EXTENSION:
            elf = self._survey.inventory.read(entry.path)
            if not (self._survey.inventory.runs(elf) if isinstance(elf, Elf) else elf.is_elf):
                return True  # It is meant for another system: a 32-bit helper, a macOS library.
        if _without_build_number(entry.path) in self._sound_variants:
            return True
        toolkits = self._survey.toolkits
        for mix in filter(None, map(toolkits.mix, attempt.missing)):
            twin = toolkits.twin(entry.path, mix)
            if twin and entry.need is not Need.DISTRIBUTION:
                return True
            if twin and self._owners.of(twin) is self._owners.of(entry.path):
                return True
        return False

    def _belongs_to_required(self, attempt: Attempt) -> bool:
        entry, python = attempt.entry, self._survey.python
        if entry.need is Need.NONE or python is None:
            return False
        if entry.kind is Kind.PROGRAM:
            return entry.need is Need.DISTRIBUTION or not python.holds(entry.path)
        if entry.kind is Kind.LIBRARY:
            return entry.need is Need.DISTRIBUTION and bool(python.source.openers(entry.path))
        if entry.need is Need.DISTRIBUTION:  # A guard is just what would hide the fault.
            return True
        # A dependency may be built to do without it, or have many parts of which few are used.
        if self._owners.name_of(entry.path) in self._partly_sound:
            return entry.path in python.order.always_imported_by(_package_of(entry))
        return not python.source.is_imported_only_under_guards(entry.path)

    @cached_property
    def _sound_extensions(self) -> list[str]:
        attempts = self._survey.attempts
        return [a.entry.path for a in attempts if a.entry.kind is Kind.EXTENSION and not a.faults]

    @cached_property
    def _partly_sound(self) -> set[str | None]:
        return {self._owners.name_of(path) for path in self._sound_extensions}

    @cached_property
    def _sound_variants(self) -> set[str]:
        return set(map(_without_build_number, self._sound_extensions))

    def _imported_through(self, entry: Entry) -> tuple[str, ...] | None:
        """Following the required imports is slow, so first see whether they could lead here."""
        python = self._survey.python
        if python is None:
            return None
        could = entry.path.startswith(self._required_packages) or (
            entry.module is not None and not python.source.is_imported_only_under_guards(entry.path)
        )
        return self._imported.get(entry.path) if could else None

    @cached_property
    def _required_packages(self) -> tuple[str, ...]:
        """The folders of the top-level packages that the required imports are in."""
        python = self._subject.python
        names = {module.partition(".")[0] for module in self._survey.entries.required_modules}
        packages = filter(None, map(python.modules.locate, names)) if python else ()
        return tuple(f"{folder}/" for package in packages for folder in package.folders)

    @cached_property
    def _imported(self) -> dict[str, tuple[str, ...]]:
        """The native files that the required imports open, each with the way there."""
        python, root = self._survey.python, self._subject.root
        imported: dict[str, tuple[str, ...]] = {}
        seen: dict[str, set[str]] = {}
        for module in self._survey.entries.required_modules:
            package = seen.setdefault(module.partition(".")[0], set())
            for opened in python.order.surely_opened_by(module, package) if python else ():
                chain = opened.chain if opened.chain[0] == module else (module, *opened.chain)
                chain += (opened.target,) * opened.by_ctypes
                imported.setdefault(root.resolve(opened.target) or opened.target, chain)
        return imported


def _package_of(entry: Entry) -> str:
    return (entry.module or "").partition(".")[0]


def _is_optional_backend(attempt: Attempt) -> bool:
    backends = OPTIONAL_BACKENDS.get(_package_of(attempt.entry), ())
    return bool(attempt.missing) and all(name.startswith(backends) for name in attempt.missing)


def _without_build_number(path: str) -> str:
    """`ops_torch212.so` and `ops_torch213.so` are builds of one extension."""
    folder, name = posixpath.split(path)
    return f"{folder}/{_BUILD_NUMBER.sub('*', name)}"
