"""Runs every check on a subject, and judges what they find."""

import contextlib
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from bakeproof.check.background import Background
from bakeproof.check.finding import Finding, Severity
from bakeproof.check.image.sizes import measure_packages
from bakeproof.check.image.subject import Subject
from bakeproof.check.image.system import choose_contract, own_account, stored_baseline
from bakeproof.check.policy import baseline as baselines
from bakeproof.check.policy import waivers
from bakeproof.check.policy.merging import Failure, as_failure, fold
from bakeproof.check.probes.local import CannotProbe, LocalRunner
from bakeproof.check.probes.plan import plan_probes
from bakeproof.check.probes.probe import Probe, Runner
from bakeproof.check.probes.session import driver_standins, run_probes
from bakeproof.check.report.model import Report
from bakeproof.check.rules import launch, required
from bakeproof.check.rules.calls import check_calls
from bakeproof.check.rules.jit import check_jit
from bakeproof.check.rules.leftovers import check_leftovers
from bakeproof.check.rules.native import check_native
from bakeproof.check.rules.native.survey import Survey
from bakeproof.check.rules.packages import check_packages
from bakeproof.check.rules.patches import audit_patches
from bakeproof.check.rules.users import check_users
from bakeproof.contract.checks import CHECKS
from bakeproof.contract.model import Contract
from bakeproof.contract.values import requirement

_LIVE_CHECKS = ("import", "command", "user", "toolkit")
_CONFIG_CHECKS = ("entrypoint", "user")
# How an exception reads when only the machine is at fault.
_WANTS_HARDWARE = re.compile(r"\b(devices?|drivers?|[GNH]PUs?|DISPLAY)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Options:
    contract: Contract | None = None  # None takes the one kept in the image, or else infers one
    infer: bool = False
    require: tuple[str, ...] = ()
    python: str | None = None
    baseline: baselines.Baseline | None = None
    patches: Path | None = None
    static: bool = False
    sizes: bool = False
    config_only: bool = False


def with_contract(subject: Subject, options: Options) -> tuple[Subject, str]:
    """The subject under its contract, and a word for where that came from."""
    contract, origin = choose_contract(subject, options.contract, options.infer)
    distributions = (*contract.distributions, *map(requirement, options.require))
    contract = replace(contract, distributions=tuple(dict.fromkeys(distributions)))
    return replace(subject, contract=contract), origin


def run_gate(
    subject: Subject,
    origin: str,
    options: Options,
    name: str,
    sees_config: bool = True,
    make_runner: Callable[[Subject], Runner] = LocalRunner,
) -> Report:
    """`subject` and `origin` are what `with_contract` returns."""
    contract = subject.contract
    if options.config_only:
        found = [*launch.check_entrypoint(subject), *check_users(_without_any_user(subject))]
        return Report(name, origin, _ordered(waivers.waive(found, contract.waivers)))

    commands, compilers = launch.check_commands(subject), check_jit(subject)
    probes = plan_probes(subject, hopeless={*commands, *compilers})
    with contextlib.ExitStack() as stack:
        jobs = _start_checks(subject, stack)
        sizing = None
        if options.sizes:
            sizing = stack.enter_context(Background("size", measure_packages, subject))
        survey, standins = Survey(subject), None
        if probes and not options.static:
            # This makes the survey, which the library check then has for nothing.
            standins = stack.enter_context(driver_standins(subject, survey))
        jobs.append(stack.enter_context(Background("library", check_native, subject, survey)))
        live = _probe(subject, probes, standins, None if options.static else make_runner)
        findings = [*compilers.values()]
        findings += audit_patches(subject.root, subject.python, contract, options.patches)
        sizes = sizing.result() if sizing else ()
        findings += [finding for job in jobs for finding in job.result()]

    not_checked = [*live.caveats, *_blind_spots(subject, origin, sees_config)]
    if contract.inherited == "warn":
        baseline = (
            options.baseline if options.baseline is not None else stored_baseline(subject.root)
        )
        if baseline is None:
            not_checked.append("which findings are inherited: no baseline was given or kept")
        findings = baselines.inherit(findings, baseline or frozenset(), subject)

    certain = [*required.check_files(subject), *launch.check_entrypoint(subject)]
    certain += commands.values()
    if not live.ran or subject.python is None:
        certain += required.check_modules(subject)
    failures = [*map(as_failure, certain), *live.failures]
    if origin == "inferred":
        failures = [_lenient(failure) for failure in failures]
    failures = [
        replace(failure, finding=waivers.waive([failure.finding], contract.waivers)[0])
        for failure in failures
    ]
    findings = fold(waivers.waive(findings, contract.waivers), failures)
    not_run = [*(() if live.ran else _LIVE_CHECKS), *(() if sees_config else _CONFIG_CHECKS)]
    findings += waivers.review(contract.waivers, findings, not_run)
    return Report(name, origin, _ordered(findings), live.passed, tuple(not_checked), sizes)


def take_baseline(subject: Subject) -> baselines.Baseline:
    """What the static checks find in a base. Only `inherited = "warn"` has a use for it."""
    if subject.contract.inherited != "warn":
        return frozenset()
    subject = replace(subject, contract=baselines.contract_for_base(subject))
    with contextlib.ExitStack() as stack:
        jobs = _start_checks(subject, stack)
        findings = check_native(subject)
        findings += [finding for job in jobs for finding in job.result()]
    return baselines.baseline_of(findings)


def _start_checks(subject: Subject, stack: contextlib.ExitStack) -> list[Background[list[Finding]]]:
    if subject.python is not None:
        # Read the metadata and every RECORD once, not in each process.
        subject.python.required(subject.contract.distributions)
        subject.python.owners(subject.python.executable)
    checks = (("user", check_users), ("call", check_calls), ("package", _check_installs))
    return [stack.enter_context(Background(name, check, subject)) for name, check in checks]


def _check_installs(subject: Subject) -> list[Finding]:
    return [*check_packages(subject), *launch.check_scripts(subject), *check_leftovers(subject)]


def _blind_spots(subject: Subject, origin: str, sees_config: bool) -> Iterator[str]:
    if not sees_config:
        yield "ENTRYPOINT, CMD and USER: only `bakeproof check IMAGE` can see them"
    if origin != "inferred" and subject.contract == Contract():
        yield "anything that the image is for: the contract is empty"
    if subject.python is None:
        yield "Python packages: no Python 3 is on PATH (--python names one)"


@dataclass(frozen=True)
class _Live:
    ran: bool
    caveats: tuple[str, ...] = ()
    passed: tuple[str, ...] = ()
    failures: tuple[Failure, ...] = ()


def _probe(
    subject: Subject,
    probes: list[Probe],
    standins: str | None,
    make_runner: Callable[[Subject], Runner] | None,
) -> _Live:
    if not probes:
        return _Live(ran=True)
    if make_runner is None:
        return _Live(False, ("live imports and commands: --static runs nothing from the image",))
    try:
        runner = make_runner(subject)
    except CannotProbe as reason:
        return _Live(False, (f"live imports and commands: {reason}",))
    caveats = runner.caveats
    if subject.contract.any_user and not runner.can_switch_user:
        caveats += ("imports and commands as an arbitrary UID: only root can become one",)
    results = run_probes(subject, runner, own_account(subject), probes, standins)
    passed = (probe.label for probe, failure in zip(probes, results, strict=True) if not failure)
    return _Live(True, caveats, tuple(passed), tuple(filter(None, results)))


def _lenient(failure: Failure) -> Failure:
    """Nobody promised that a guessed import works without the hardware."""
    is_load_error = re.match(r"ImportError|ModuleNotFoundError", failure.evidence)
    if failure.finding.check in ("import", "command") and not is_load_error:
        cause = re.sub(r"\S*/\S*|`[^`]*`", "", failure.evidence)
        if _WANTS_HARDWARE.search(cause):
            return replace(failure, finding=replace(failure.finding, severity=Severity.WARNING))
    return failure


def _without_any_user(subject: Subject) -> Subject:
    return replace(subject, contract=replace(subject.contract, any_user=False))


def _ordered(findings: list[Finding]) -> tuple[Finding, ...]:
    levels = list(Severity)
    return tuple(
        sorted(
            dict.fromkeys(findings),
            key=lambda f: (levels.index(f.severity), CHECKS.index(f.check), f.path, f.message),
        )
    )
