"""The modules behind the features that a contract requires."""

import re
from collections.abc import Iterator

from bakeproof.check.rules.calls.modules import Modules, PythonModule
from bakeproof.profiles.optional_parts import OPTIONAL_PARTS, OptionalPart


def modules_of_feature(modules: Modules, feature: str) -> Iterator[PythonModule]:
    """Its own module and what lies below it or, if that can't be told, all of its kind."""
    group, _, name = feature.partition(":")
    for part in OPTIONAL_PARTS:
        engine = modules.get(part.modules[0].partition(".")[0])
        if engine and part.features == group:
            own = _own_module(modules, part, name) if name else None
            starts = f"{own.name}." if own else part.modules
            every = modules.of_package(engine.package)
            yield from (one for one in every if f"{one.name}.".startswith(starts))


def _own_module(modules: Modules, part: OptionalPart, name: str) -> PythonModule | None:
    registry = modules.get(part.registry) if part.registry else None
    entry = re.compile(rf"""["']{re.escape(name)}["'](?::\s*\(|,)\s*["']([\w.]+)["']""")
    stated = entry.findall(registry.text) if registry else [name.replace("-", "_")]
    names = (start + one for one in stated for start in (*part.modules, ""))
    found = filter(None, map(modules.get, names))
    return next((module for module in found if module.name.startswith(part.modules)), None)
