"""Turns faults into findings, one for each cause: checks `library`, `symbol` and `toolkit`."""

import fnmatch
import posixpath
import re
from collections.abc import Hashable
from dataclasses import replace

from bakeproof.check.finding import Finding, Severity
from bakeproof.check.rules.native.attempt import Fault, Refusal, Refused
from bakeproof.check.rules.native.binding import Unbound
from bakeproof.check.rules.native.diagnosis import Diagnoser, package_of, searched
from bakeproof.check.rules.native.process import EXECUTABLE_STACK, Failure, Loaded
from bakeproof.check.rules.native.relevance import Case, Relevance
from bakeproof.check.rules.native.survey import Survey
from bakeproof.check.rules.native.wording import some
from bakeproof.profiles.packages import BUILT_FOR

MAX_SYMPTOMS = 2000


class LoadFindings:
    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._subject = survey.subject
        self._owners = survey.inventory.owners
        self._diagnoser = Diagnoser(survey)

    def findings(self) -> list[Finding]:
        groups: dict[Hashable, list[tuple[Case, Finding]]] = {}
        seen = set()
        for case in Relevance(self._survey).cases():
            cause, finding = self._describe(case)
            if (finding.path, finding.message) in seen:
                continue
            seen.add((finding.path, finding.message))
            key = cause, self._excuses(finding.path)
            if not case.required and key not in groups and _is_a_lack(case.fault):
                # What optional files lack is told once for each package.
                key = (finding.check, self._owners.home_of(finding.path)), key[1]
            groups.setdefault(key, []).append((case, finding))
        return [_merge(group) for group in groups.values()]

    def _excuses(self, path: str) -> Hashable:
        """Files are kept apart where one might be waived or inherited and the other not."""
        contract = self._subject.contract
        waivers = tuple(w for w in contract.waivers if fnmatch.fnmatchcase(path, w.match))
        return waivers, self._owners.home_of(path) if contract.inherited == "warn" else None

    def _describe(self, case: Case) -> tuple[Hashable, Finding]:
        """What tells this cause from others, and the finding if it stood alone."""
        fault = case.fault
        if isinstance(fault, Refused):
            return self._refused(case, fault)
        if isinstance(fault, Unbound):
            if fault.damage:
                return self._unusable(case, fault.file.path, fault.damage, fault.file)
            return self._unbound(case, fault)
        if fault.file or fault.needer is None:
            file = fault.file or case.attempt.entry.path
            return self._unusable(case, file, fault.reason or "it isn't there", fault.needer)
        return self._missing(case, fault, fault.needer)

    def _missing(self, case: Case, failure: Failure, needer: Loaded) -> tuple[Hashable, Finding]:
        name, home = failure.name, self._owners.home_of(needer.path)
        diagnosis = self._diagnoser.diagnose(failure, needer)
        label, text = needer.elf.run_path
        chain = case.attempt.chain_to(needer)
        chain = (*chain[:-1], f"{chain[-1]} ({f'{label} {text}' if text else 'no RUNPATH'})")
        details = ("searched", searched(failure.stages)), ("but it is", diagnosis.but)
        finding = _finding(case, "library", needer.path, f"{name} not found", diagnosis.fix, chain)
        finding = replace(finding, details=tuple(d for d in details if d[1]), symptoms=(name,))
        if mix := self._survey.toolkits.mix(name):
            message = (
                f"{name} not found: built for {mix.toolkit} {mix.built_for}, "
                f"in a {mix.toolkit} {mix.in_image} image"
            )
            package = self._owners.name_of(needer.path) or "it"
            hint = f"install a build of {package} for {mix.toolkit} {mix.in_image}"
            return (mix, home), replace(finding, check="toolkit", message=message, hint=hint)
        if diagnosis.copy:
            return (posixpath.dirname(diagnosis.copy), home), finding
        return package_of(name) or name, finding

    def _refused(self, case: Case, refused: Refused) -> tuple[Hashable, Finding]:
        entry, machine = case.attempt.entry, self._survey.inventory.machine
        name = posixpath.basename(entry.path)
        if refused.why is Refusal.UNUSABLE:
            return self._unusable(case, entry.path, refused.detail, None)
        if refused.why is Refusal.MACHINE:
            cause = refused.detail, self._owners.home_of(entry.path)
            message = f"{name} is built for {refused.detail}, in an image for {machine}"
            hint = f"install its {machine} build"
        else:
            cause = "interpreter", refused.detail
            message = f"program interpreter {refused.detail} not found"
            hint = "it was built for another C library: use a build for this one, or a static one"
        finding = _finding(case, "library", entry.path, message, hint, entry.chain)
        return cause, replace(finding, symptoms=(entry.path, name))

    def _unusable(
        self, case: Case, path: str, reason: str, needer: Loaded | None
    ) -> tuple[Hashable, Finding]:
        name = posixpath.basename(path)
        hint = f"reinstall {self._owners.name_of(path) or 'it'}"
        if reason == EXECUTABLE_STACK:
            hint = f"install a newer build, or run patchelf --clear-execstack {path}"
        message = f"{name} can't be loaded: {reason}"
        finding = _finding(case, "library", path, message, hint, case.attempt.chain_to(needer))
        asked_as = case.fault.name if isinstance(case.fault, Failure) else name
        return path, replace(finding, symptoms=(name, asked_as))

    def _unbound(self, case: Case, fault: Unbound) -> tuple[Hashable, Finding]:
        path, home = fault.file.path, self._owners.home_of(fault.file.path)
        names = sorted(symbol.name.decode("utf-8", "replace") for symbol in fault.symbols)
        names = names or sorted(fault.versions, key=_version_order, reverse=True)
        built_for = next((what for n in names for p, what in BUILT_FOR if re.match(p, n)), None)
        package = self._owners.name_of(path) or posixpath.basename(path)
        hint = f"install a build of {package} that fits this image's libraries"
        if built_for:
            hint = f"{package} was built for {built_for}: install a build that fits, or rebuild it"
        details = []
        if fault.provider:
            library = fault.provider.elf.soname or fault.provider.path
            message = f"version {names[0]} not found in {library}"
            family = names[0].rpartition("_")[0]
            offered = [v for v in fault.provider.elf.versions.defined.values() if _is_of(v, family)]
            newest = f", which ends at {max(offered, key=_version_order)}" if offered else ""
            details.append(("loaded", f"{fault.provider.path}{newest}"))
            cause: Hashable = fault.provider.path, home
        else:
            message = f"undefined symbol {names[0]}"
            if names[1:]:
                details.append(("also lacks", some(names[1:])))
            details.append(("searched", some(fault.file.elf.needed, 8) or "the program"))
            if fault.only_when_called:
                details.append(("fails", "at the first call, and not at the start"))
            cause = built_for or names[0], home
        finding = _finding(case, "symbol", path, message, hint, case.attempt.chain_to(fault.file))
        return cause, replace(finding, details=tuple(details), symptoms=tuple(names[:MAX_SYMPTOMS]))


def _finding(
    case: Case, check: str, path: str, message: str, hint: str, chain: tuple[str, ...]
) -> Finding:
    severity = Severity.ERROR if case.required else Severity.WARNING
    return Finding(check, severity, path, message, hint, chain)


def _is_a_lack(fault: Fault) -> bool:
    if isinstance(fault, Failure):
        return fault.file is None and fault.needer is not None
    return isinstance(fault, Unbound) and not fault.damage


def _merge(group: list[tuple[Case, Finding]]) -> Finding:
    """The first finding, with the other files and libraries that share its cause."""
    case, first = group[0]
    details = list(first.details)
    if isinstance(case.fault, Failure) and _is_a_lack(case.fault):
        names = sorted({c.fault.name for c, _ in group if isinstance(c.fault, Failure)})
        listed = some(names, len(names) if case.required else 4)
        first = replace(first, message=listed + first.message[len(case.fault.name) :])
    if others := [finding.path for _, finding in group if finding.path != first.path]:
        details.append(("also in", some(others, 4)))
    relinks = [f.hint for c, f in group if f.hint.startswith("[[") and c.required == case.required]
    hint = some(relinks, 4).replace("], [[", "]; [[") if first.hint in relinks else first.hint
    symptoms = dict.fromkeys(word for _, finding in group for word in finding.symptoms)
    return replace(first, hint=hint, details=tuple(details), symptoms=tuple(symptoms))


def _is_of(version: str, family: str) -> bool:
    return version.startswith(f"{family}_") and version[len(family) + 1 :][:1].isdigit()


def _version_order(version: str) -> list[int]:
    return [int(number[:9]) for number in re.findall(r"\d+", version)]
