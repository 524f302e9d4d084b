"""Finds the few modules that have something to report, and remembers where there are none.

Modules are screened in batches, each with a resolver of its own. So a batch's result depends only
on the files that it read, on where each module lies, and on the distributions' metadata.
"""

import logging
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bakeproof.check.cache import Section, digest
from bakeproof.check.rules.calls.modules import Modules, PythonModule
from bakeproof.check.rules.calls.reach import Reach

log = logging.getLogger(__name__)

Screen = Callable[[list[PythonModule]], list[PythonModule]]


def notable_modules(
    modules: Modules, reach: Reach, screen: Screen, cache: Path | None
) -> list[PythonModule]:
    """What `screen` picks from each batch. `modules.consulted` ends up as with no cache."""
    section = Section(cache, "calls", _metadata(modules) if cache else None)
    stored = section.load()
    places = stored.get("places", {})
    is_in_place = all(_place(modules.get(name)) == place for name, place in places.items())
    earlier, results = stored.get("batches", {}) if is_in_place else {}, {}
    notable, consulted = set(), set(modules.consulted)
    for batch in _batches(modules, reach):
        key = digest(repr((batch, batch[0].package in reach.read_whole)).encode())
        result = earlier.get(key)
        if not (result and _is_current(result["read"], modules)):
            log.debug("screening %s and %d more", batch[0].name, len(batch) - 1)
            result = _screened(batch, modules, screen)
        notable.update(result["notable"])
        read = set(filter(None, map(modules.get, result["read"])))
        consulted |= read
        # An unreadable module is tried again each time, so that the report says so.
        if not any(module.is_unread for module in read):
            results[key] = result
    modules.consulted.update(consulted)
    places = {name: _place(module) for name, module in modules.by_name.items()}
    section.save({"places": places, "batches": results})
    return [module for module in reach.to_inspect if module.name in notable]


def _screened(batch: list[PythonModule], modules: Modules, screen: Screen) -> dict[str, Any]:
    modules.consulted.clear()
    notable = [module.name for module in screen(batch)]
    return {"notable": notable, "read": {one.name: one.digest for one in modules.consulted}}


def _is_current(read: dict[str, str], modules: Modules) -> bool:
    return all((one := modules.get(name)) and one.digest == was for name, was in read.items())


def _batches(modules: Modules, reach: Reach) -> list[list[PythonModule]]:
    """A package, or each subpackage of a large one that is read whole."""
    large = {package for package in reach.read_whole if not modules.is_small(package)}
    batches = defaultdict(list)
    for module in sorted(reach.to_inspect, key=lambda module: module.name):
        part = module.parent.split(".")[:2] if module.package in large else ()
        batches[module.package, tuple(part)].append(module)
    return list(batches.values())


def _place(module: PythonModule | None) -> list[str | None] | None:
    return [module.package, module.file, *module.folders] if module else None


def _metadata(modules: Modules) -> object:
    python = modules.python
    return python.version, [
        (one.name, one.version, list(map(str, one.requires)), modules.is_small(one.name))
        for one in python.distributions
    ]
