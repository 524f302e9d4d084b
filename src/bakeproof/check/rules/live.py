"""Runs the contract's imports, commands and compiler trials."""

from bakeproof.check.context import Context
from bakeproof.check.image.system import own_account
from bakeproof.check.policy.merging import as_breakages
from bakeproof.check.probes import diagnosis
from bakeproof.check.probes.plan import plan_probes
from bakeproof.check.probes.probe import Probe
from bakeproof.check.probes.session import FAILS_FOR_USER, run_probes
from bakeproof.check.rule import Result
from bakeproof.check.rules.jit import check_jit
from bakeproof.check.rules.launch import check_commands
from bakeproof.check.rules.required import MODULE_MISSING, check_modules

CODES = (*diagnosis.CODES, FAILS_FOR_USER, MODULE_MISSING)


def prepare(context: Context) -> None:
    """Writing the stand-ins makes the survey, which the library rule then has for nothing."""
    if not context.options.static and _probes(context):
        _ = context.standins


def check_live(context: Context) -> Result:
    subject = context.subject
    # With no Python, the imports get no probes.
    without_probes = check_without_running(context) if subject.python is None else Result()
    probes = _probes(context)
    if not probes:
        return without_probes
    runner = context.new_runner()
    caveats = runner.caveats
    if subject.contract.any_user and not runner.can_switch_user:
        caveats += ("imports and commands as an arbitrary UID: only root can become one",)
    broken = run_probes(subject, runner, own_account(subject), probes, context.standins)
    return Result(
        breakages=[*without_probes.breakages, *filter(None, broken)],
        passed=[probe.label for probe, one in zip(probes, broken, strict=True) if one is None],
        not_checked=caveats,
    )


def check_without_running(context: Context) -> Result:
    return Result(breakages=as_breakages(check_modules(context.subject)))


def _probes(context: Context) -> list[Probe]:
    subject = context.subject
    return plan_probes(subject, cannot_start={*check_commands(subject), *check_jit(subject)})
