"""What a vLLM image can do, and whether that is all that its contract requires."""

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bakeproof.check.context import Context
from bakeproof.check.finding import Code, Finding, Severity
from bakeproof.check.image.subject import Subject
from bakeproof.check.image.system import own_account
from bakeproof.check.policy.merging import Breakage, find_cause
from bakeproof.check.probes.local import CannotProbe
from bakeproof.check.probes.probe import Outcome, Probe
from bakeproof.check.probes.session import probe_environment
from bakeproof.check.rule import Result
from bakeproof.check.rules.features.table import NoTable, read_table
from bakeproof.core.support import Feature, FeatureStatus
from bakeproof.core.text import nearest
from bakeproof.profiles.engines import VLLM
from bakeproof.profiles.features import NEEDS

FEATURE_BROKEN = Code(
    "feature-broken",
    what="A feature in `[require] features` is installed, and failed its trial.",
    why="The server fails when it is asked for that feature, at its start or on a request.",
    fix="Mend the package that the error comes from, by another version or a patch.",
)
FEATURE_ABSENT = Code(
    "feature-absent",
    what="A feature in `[require] features` needs a package that isn't installed, or this vLLM "
    "has no feature of that name.",
    why="The server fails when it is asked for that feature, at its start or on a request.",
    fix="Install what the finding names, or correct the name. `check --all` lists the names.",
)
CODES = (FEATURE_BROKEN, FEATURE_ABSENT)

# The whole table may take this many times as long as one probe.
_PATIENCE = 5


def check_features(context: Context) -> Result:
    subject = context.subject
    if subject.python is None or subject.python.find_module("vllm") is None:
        if not subject.contract.features:
            return Result()
        raise CannotProbe("the image has no vLLM")
    try:
        table = read_table(subject, _run_trials(context, subject.python.executable))
    except NoTable as reason:
        raise CannotProbe(str(reason)) from None

    by_name = {feature.name: feature for feature in table}
    required = [_look_up(name, by_name) for name in subject.contract.features]
    table += [feature for feature in required if feature.name not in by_name]
    gaps = [feature for feature in required if feature.status is FeatureStatus.NOT_CHECKED]
    faults = [one for one in required if one.status in (FeatureStatus.BROKEN, FeatureStatus.ABSENT)]
    return Result(
        breakages=[_breakage(feature, subject) for feature in faults],
        not_checked=[f"the required feature {gap.name}: {gap.reason}" for gap in gaps],
        features=table,
    )


def without_running(context: Context) -> Result:
    names = context.subject.contract.features
    return Result(
        features=[Feature(name, FeatureStatus.NOT_CHECKED, "no trial was made") for name in names]
    )


def _run_trials(context: Context, python: str) -> Outcome:
    subject, timeout = context.subject, context.subject.contract.probe_timeout
    plan = {"needs": [(one.features, one.modules) for one in NEEDS], "seconds": math.ceil(timeout)}
    source = Path(__file__).with_name("trials.py").read_text(encoding="utf-8")
    argv = (python, "-c", source, json.dumps(plan))
    probe = Probe("import", "vLLM's features", "vllm", argv, needs_workdir=False)
    runner, account = context.new_runner(), own_account(subject)
    try:
        standins = context.standins and runner.place_standins(context.standins)
        env = {**VLLM.probe_env, **probe_environment(subject, account, standins)}
        return runner.run(probe, account, env, timeout * _PATIENCE)
    finally:
        runner.close()


def _look_up(name: str, table: dict[str, Feature]) -> Feature:
    if name in table:
        return table[name]
    # A registry that couldn't be read has one row, under the name of its group.
    whole = table.get(name.partition(":")[0])
    if whole and whole.status is not FeatureStatus.WORKS and ":" in name:
        return replace(whole, name=name)
    guess = nearest(name, table)
    advice = f"; did you mean {guess}?" if guess else ""
    return Feature(name, FeatureStatus.ABSENT, f"this vLLM has no such feature{advice}")


def _breakage(feature: Feature, subject: Subject) -> Breakage:
    is_absent = feature.status is FeatureStatus.ABSENT
    remedy = "add it" if is_absent else "mend that package, by another version or a patch"
    finding = Finding(
        "feature",
        Severity.ERROR,
        feature.name,
        f"the required feature {feature.name} is {feature.status.value}: {feature.reason}",
        f"{remedy}, or take the feature out of `features`",
        code=FEATURE_ABSENT.name if is_absent else FEATURE_BROKEN.name,
        package=next(filter(None, map(subject.package_of, feature.files)), ""),
    )
    return Breakage(finding, feature.evidence)


def with_costs(
    findings: Sequence[Finding], table: Sequence[Feature], subject: Subject
) -> list[Finding]:
    """Each finding with the features that it explains, or in whose own files it lies."""
    costs: list[list[str]] = [[] for _ in findings]
    for feature in table:
        cause = find_cause(findings, _breakage(feature, subject)) if feature.evidence else None
        for index, finding in enumerate(findings):
            is_own = finding.check == "feature" and finding.path == feature.name
            if index == cause or is_own or finding.path in feature.files:
                costs[index].append(feature.name)
    return [replace(one, features=tuple(names)) for one, names in zip(findings, costs, strict=True)]
