"""Runs the registry's rules on a subject, and hands what they find to the policy."""

import contextlib
import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from bakeproof.check import registry
from bakeproof.check.background import Background, give_way
from bakeproof.check.context import Context
from bakeproof.check.image.sizes import measure_packages
from bakeproof.check.image.subject import Subject
from bakeproof.check.image.system import choose_contract, stored_baseline
from bakeproof.check.options import Options
from bakeproof.check.policy import baseline as baselines
from bakeproof.check.policy.verdict import Policy
from bakeproof.check.policy.waivers import Unchecked
from bakeproof.check.probes.local import CannotProbe, LocalRunner
from bakeproof.check.probes.probe import Runner
from bakeproof.check.report.model import NOTHING_INFERRED, Report, in_report_order
from bakeproof.check.rule import Needs, Process, Result, Rule
from bakeproof.check.rules.exit_crashes import find_exit_crashes
from bakeproof.check.rules.features.costs import set_aside_harmless, with_costs
from bakeproof.contract.model import Contract
from bakeproof.contract.values import requirement
from bakeproof.core.errors import BakeproofError
from bakeproof.core.image_paths import LEDGER_PATH
from bakeproof.patch.ledger import parse_ledger
from bakeproof.profiles.device_code import driver_floor
from bakeproof.pyenv.fingerprint import fingerprint

__all__ = ["Options", "run_gate", "take_baseline", "with_contract"]

_log = logging.getLogger(__name__)


def with_contract(subject: Subject, options: Options) -> tuple[Subject, str]:
    """The subject under its contract, and a word for where that came from."""
    contract, origin = choose_contract(subject, options.contract, options.infer)
    _log.debug("using the %s contract", origin)
    registry.validate_waivers(contract, f"the {origin} contract")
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
    if options.config_only:
        return _check_config(subject, origin, options, name)

    rules = registry.RULES
    with contextlib.ExitStack() as cleanup:
        sizing = None
        _read_metadata(subject)
        if options.sizes:
            sizing = cleanup.enter_context(Background("size", measure_packages, subject))
        context = Context(subject, options, cleanup, make_runner, origin == "inferred")
        # A whole image takes minutes, in a build or from Docker.
        announces = sees_config or subject.root.is_live
        results, skipped = _run_rules(rules, context, _announce if announces else _log.debug)
        sizes = sizing.result() if sizing else ()

    not_checked = [line for result in results for line in result.not_checked]
    not_checked += _blind_spots(subject, origin, sees_config)
    if not sees_config:
        skipped += [rule for rule in rules if Needs.CONFIG in rule.needs]
    baseline = None
    if subject.contract.inherited == "warn":
        baseline = stored_baseline(subject.root) if options.baseline is None else options.baseline
        if baseline is None:
            not_checked.append("which findings are inherited: no baseline was given or kept")
    policy = Policy(subject, baseline or frozenset(), is_inferred=origin == "inferred")
    findings = policy.judge(
        [finding for result in results for finding in result.findings],
        [breakage for result in results for breakage in result.breakages],
        [Unchecked(rule.checks, rule.codes) for rule in skipped],
    )
    passed = tuple(label for result in results for label in result.passed)
    devices = tuple(row for result in results for row in result.devices)
    features = tuple(row for result in results for row in result.features)
    loaded = frozenset().union(*(result.loaded for result in results))
    reached = frozenset().union(*(result.reached for result in results))
    findings = with_costs(findings, features, subject)
    findings, harmless = set_aside_harmless(findings, subject, loaded, reached)
    has_tables = bool(devices or features)
    return Report(
        name,
        origin,
        in_report_order(findings),
        passed,
        tuple(not_checked),
        sizes,
        devices=devices,
        features=features,
        driver=driver_floor(subject.env),
        patches=_carried_patches(subject),
        fingerprint=fingerprint(subject.python) if subject.python and has_tables else "",
        harmless=in_report_order(harmless),
    )


def take_baseline(subject: Subject, static: bool = False) -> baselines.Baseline:
    """A base's static findings and crashes at exit. Only `inherited = "warn"` uses them."""
    if subject.contract.inherited != "warn":
        return frozenset()
    subject = replace(subject, contract=baselines.contract_for_base(subject))
    rules = [rule for rule in registry.RULES if rule.in_baseline and Needs.LIVE not in rule.needs]
    _read_metadata(subject)
    with contextlib.ExitStack() as cleanup:
        results, _ = _run_rules(rules, Context(subject, Options(static=True), cleanup))
        crashes = find_exit_crashes(Context(subject, Options(static=static), cleanup))
    findings = [finding for result in results for finding in result.findings]
    return baselines.baseline_of([*findings, *crashes])


def _check_config(subject: Subject, origin: str, options: Options, name: str) -> Report:
    """Only what a build step couldn't see. That step has checked the arbitrary UID."""
    subject = replace(subject, contract=replace(subject.contract, any_user=False))
    rules = [rule for rule in registry.RULES if Needs.CONFIG in rule.needs]
    with contextlib.ExitStack() as cleanup:
        results, _ = _run_rules(rules, Context(subject, options, cleanup))
    findings = [finding for result in results for finding in result.findings]
    findings += [breakage.finding for result in results for breakage in result.breakages]
    return Report(name, origin, in_report_order(map(Policy(subject).weigh, findings)))


def _carried_patches(subject: Subject) -> tuple[tuple[str, str], ...]:
    ledger = subject.root.read_bytes(LEDGER_PATH)
    try:
        carried = parse_ledger(ledger).carried if ledger else ()
    except BakeproofError:
        return ()  # The rule on patches reports a damaged ledger.
    return tuple((entry.label, entry.description) for entry in carried)


def _read_metadata(subject: Subject) -> None:
    """Read the metadata and every RECORD once, not in each forked process."""
    if subject.python is not None:
        subject.python.required(subject.contract.distributions)
        subject.python.owners(subject.python.executable)


def _announce(phase: str) -> None:
    print(f"bakeproof: {phase}", file=sys.stderr, flush=True)


def _run_rules(
    rules: Sequence[Rule], context: Context, announce: Callable[[str], None] = _log.debug
) -> tuple[list[Result], list[Rule]]:
    """Each rule's result, in the order of `rules`, and the rules that couldn't run."""

    def fork(process: Process) -> dict[Rule, Background[tuple[Result, bool]]]:
        return {
            rule: context.cleanup.enter_context(Background(rule.name, _run_rule, rule, context))
            for rule in rules
            if rule.process is process
        }

    announce("checking: files")
    jobs = fork(Process.FORKED)
    for rule in rules:
        if rule.prepare:
            rule.prepare(context)
    jobs |= fork(Process.FORKED_LATE)
    pool = context.cleanup.enter_context(ThreadPoolExecutor(initializer=give_way))
    threads = {
        rule: pool.submit(_run_rule, rule, context)
        for rule in rules
        if rule.process is Process.THREAD
    }
    ended = {}
    for rule in rules:
        if rule.process is Process.MAIN:
            if Needs.LIVE in rule.needs and not context.options.static:
                announce(f"checking: {rule.name}")
            ended[rule] = _run_rule(rule, context)
    for rule, thread in threads.items():
        if not context.options.static:
            announce(f"checking: {rule.name}")
        ended[rule] = thread.result()
    announce("finishing the checks of files")
    ended |= {rule: job.result() for rule, job in jobs.items()}
    for rule in rules:
        if rule.process is Process.LAST:
            if not context.options.static:
                announce(f"checking: {rule.name}")
            ended[rule] = _run_rule(rule, context)
    return [ended[rule][0] for rule in rules], [rule for rule in rules if not ended[rule][1]]


def _run_rule(rule: Rule, context: Context) -> tuple[Result, bool]:
    """The result, and whether the rule could run."""
    _log.debug("checking %s", rule.name)
    try:
        returned = rule.run(context)
    except CannotProbe as reason:
        _log.debug("skipped %s: %s", rule.name, reason)
        result = rule.fallback(context) if rule.fallback else Result()
        return replace(result, not_checked=[f"{rule.name}: {reason}", *result.not_checked]), False
    result = returned if isinstance(returned, Result) else Result(list(returned))
    _log.debug("checked %s: %d found", rule.name, len(result.findings) + len(result.breakages))
    return result, True


def _blind_spots(subject: Subject, origin: str, sees_config: bool) -> Iterator[str]:
    if not sees_config:
        yield "ENTRYPOINT, CMD and USER: only `bakeproof check IMAGE` can see them"
    if origin != "inferred" and subject.contract == Contract():
        yield "anything that the image is for: the contract is empty"
    if origin == "inferred" and not subject.contract.distributions:
        yield NOTHING_INFERRED
    if subject.python is None:
        yield "Python packages: no Python 3 is on PATH (--python names one)"
