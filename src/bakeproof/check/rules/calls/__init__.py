"""Imports and calls between packages, checked from the syntax tree. No code runs.

`reach` picks the modules, `prefilter` the parts of them that are worth parsing, and `inspector`
walks those, asking `resolver` what each name stands for. `grouping` words the findings.

Only a target that is certain is judged. That leaves out extension modules, module `__getattr__`,
most decorators and metaclasses, names that some code assigns to, calls with `*args`, and what
functions return.
"""

import contextlib
import gc
import logging
from collections.abc import Iterator

from bakeproof.check.finding import Finding
from bakeproof.check.image.subject import Subject
from bakeproof.check.rules.calls.absent import absent_faults
from bakeproof.check.rules.calls.callees import Callees
from bakeproof.check.rules.calls.codes import CODES
from bakeproof.check.rules.calls.cross_package import CrossPackageNames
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
from bakeproof.check.rules.required_packages import Required

__all__ = ["CODES", "check_calls"]


log = logging.getLogger(__name__)


def check_calls(subject: Subject) -> list[Finding]:
    if subject.python is None:
        return []
    with _no_garbage_collection():
        required = Required(subject, subject.python)
        resolver = Resolver(Modules(subject.python))
        reach = Reach(resolver.modules, required)
        faults = _inspect(resolver, reach)
        # An absent distribution is the cause of absent modules, and is reported as that.
        if all(demand.installed for demand in required.closure.demands):
            faults += absent_faults(resolver, reach.starts)
        else:
            log.debug("skipped the search for absent packages: a requirement isn't installed")
        return findings_for(faults, reach, resolver.modules.python)


def _inspect(resolver: Resolver, reach: Reach) -> list[Incompatibility]:
    faults: list[Incompatibility] = []
    classes: list[Class] = []
    callees, cross_package = Callees(resolver), CrossPackageNames(resolver.modules)
    for module in reach.to_inspect():
        with _skipped_if_too_deep(module.name):
            prefilter = Prefilter(callees, module)
            prefilter.look_for_imports()
            if module.package in reach.read_whole:
                prefilter.look_for_calls(cross_package)
            inspector = Inspector(callees, prefilter, module)
            inspector.run()
            faults += inspector.faults
            classes += inspector.classes
    with _skipped_if_too_deep("the overrides"):
        faults = without_overridden(resolver, faults) + override_faults(resolver, classes)
    return without_monkeypatched(
        resolver, faults, (module for module in resolver.modules if module.was_read)
    )


@contextlib.contextmanager
def _skipped_if_too_deep(what: str) -> Iterator[None]:
    try:
        yield
    except RecursionError:  # generated code can nest without bound
        log.debug("skipped %s: the code nests too deeply", what)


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
