"""Imports and calls between packages, checked from the syntax tree. No code runs.

`reach` picks the modules, `prefilter` the parts of them that are worth parsing, and `inspector`
walks those, asking `resolver` what each name stands for. `grouping` words the findings, and
`gaps` what was skipped or excused.

Only a target that is certain is judged. That leaves out extension modules, module `__getattr__`,
most decorators and metaclasses, names that some code assigns to, calls with `*args`, and what
functions return.
"""

import contextlib
import gc
from collections.abc import Iterator

from bakeproof.check.image.subject import Subject
from bakeproof.check.rule import Result
from bakeproof.check.rules.calls.absent import absent_faults
from bakeproof.check.rules.calls.callees import Callees
from bakeproof.check.rules.calls.codes import CODES
from bakeproof.check.rules.calls.conditions import Conditions
from bakeproof.check.rules.calls.cross_package import CrossPackageNames
from bakeproof.check.rules.calls.gaps import Gap, Gaps
from bakeproof.check.rules.calls.grouping import findings_for
from bakeproof.check.rules.calls.incompatibility import Incompatibility
from bakeproof.check.rules.calls.inspector import Inspector
from bakeproof.check.rules.calls.modules import Modules
from bakeproof.check.rules.calls.overrides import override_faults, without_overridden
from bakeproof.check.rules.calls.prefilter import Prefilter
from bakeproof.check.rules.calls.reach import Reach
from bakeproof.check.rules.calls.replacements import without_monkeypatched
from bakeproof.check.rules.calls.resolver import Resolver
from bakeproof.check.rules.calls.values import Class
from bakeproof.check.rules.packages.requirements import absent_and_unwaived
from bakeproof.check.rules.required_packages import Required

__all__ = ["CODES", "check_calls"]


def check_calls(subject: Subject) -> Result:
    if subject.python is None:
        return Result()
    with _no_garbage_collection():
        required = Required(subject, subject.python)
        resolver = Resolver(Modules(subject.python))
        reach = Reach(resolver.modules, required, subject.contract.features)
        faults = _inspect(resolver, reach)
        faults += absent_faults(
            resolver, reach.starts, absent_and_unwaived(subject, subject.python)
        )
        findings = findings_for(faults, reach, resolver.modules, subject.contract.waivers)
        return Result(findings, not_checked=resolver.modules.gaps.lines())


def _inspect(resolver: Resolver, reach: Reach) -> list[Incompatibility]:
    faults: list[Incompatibility] = []
    classes: list[Class] = []
    callees, cross_package = Callees(resolver), CrossPackageNames(resolver.modules)
    conditions, gaps = Conditions(resolver.modules), resolver.modules.gaps
    for module in reach.to_inspect():
        with _skipped_if_too_deep(gaps, module.name):
            prefilter = Prefilter(callees, module)
            prefilter.look_for_imports()
            if module.package in reach.read_whole:
                prefilter.look_for_calls(cross_package)
            inspector = Inspector(callees, conditions, prefilter, module)
            inspector.run()
            faults += inspector.faults
            classes += inspector.classes
    with _skipped_if_too_deep(gaps, "the overrides"):
        faults = without_overridden(resolver, faults) + override_faults(resolver, classes)
    return without_monkeypatched(
        resolver, faults, (module for module in resolver.modules if module.was_read)
    )


@contextlib.contextmanager
def _skipped_if_too_deep(gaps: Gaps, what: str) -> Iterator[None]:
    try:
        yield
    except RecursionError:  # generated code can nest without bound
        gaps.add(Gap.UNREAD, what, "the code nests too deeply")


@contextlib.contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """Syntax trees have no cycles, and scanning them for some would double the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
