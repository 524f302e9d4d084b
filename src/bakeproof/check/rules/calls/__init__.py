"""Imports and calls between packages, checked from the syntax tree. No code runs."""

import contextlib
import gc
from collections.abc import Iterator

from bakeproof.check.finding import Finding
from bakeproof.check.image.subject import Subject
from bakeproof.check.rules.calls.absent import absent_faults
from bakeproof.check.rules.calls.callees import Callees
from bakeproof.check.rules.calls.codes import CODES
from bakeproof.check.rules.calls.faults import Fault
from bakeproof.check.rules.calls.grouping import findings_for
from bakeproof.check.rules.calls.inspector import Inspector
from bakeproof.check.rules.calls.modules import Modules
from bakeproof.check.rules.calls.overrides import override_faults, without_overridden
from bakeproof.check.rules.calls.reach import Reach
from bakeproof.check.rules.calls.replacements import unreplaced
from bakeproof.check.rules.calls.resolver import Resolver
from bakeproof.check.rules.calls.screen import Screen
from bakeproof.check.rules.calls.ties import Ties
from bakeproof.check.rules.calls.values import Class
from bakeproof.check.rules.packages.wanted import Wanted

__all__ = ["CODES", "check_calls"]


def check_calls(subject: Subject) -> list[Finding]:
    if subject.python is None:
        return []
    with _no_garbage_collection():
        wanted = Wanted(subject, subject.python)
        resolver = Resolver(Modules(subject.python))
        reach = Reach(resolver.modules, wanted)
        faults = _inspect(resolver, reach)
        # An absent distribution is the cause of absent modules, and is reported as that.
        if all(demand.installed for demand in wanted.closure.demands):
            faults += absent_faults(resolver, reach.starts)
        return findings_for(faults, reach, resolver.modules.python)


def _inspect(resolver: Resolver, reach: Reach) -> list[Fault]:
    faults: list[Fault] = []
    classes: list[Class] = []
    callees, ties = Callees(resolver), Ties(resolver.modules)
    for module in reach.to_inspect():
        with contextlib.suppress(RecursionError):  # generated code can nest without bound
            screen = Screen(callees, module)
            screen.look_for_imports()
            if module.package in reach.read_whole:
                screen.look_for_calls(ties)
            inspector = Inspector(callees, screen, module)
            inspector.run()
            faults += inspector.faults
            classes += inspector.classes
    with contextlib.suppress(RecursionError):
        faults = without_overridden(resolver, faults) + override_faults(resolver, classes)
    return unreplaced(resolver, faults, (module for module in resolver.modules if module.was_read))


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
