"""Imports many modules for the price of one start, since most of them load the same packages."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bakeproof.check.image.accounts import Account
from bakeproof.check.probes.diagnosis import read_marks
from bakeproof.check.probes.importer import MARK
from bakeproof.check.probes.probe import Probe, Runner


@dataclass
class Batch:
    """A module may fail for what came before it, so confirm a failure in a process of its own."""

    imported: set[str] = field(default_factory=set)
    # Those that ended or held the process, as a program does that runs on import.
    ran: set[str] = field(default_factory=set)
    # For those that raised an exception, the module that they didn't find, or nothing.
    missing: dict[str, str] = field(default_factory=dict)


def import_all(
    runner: Runner,
    account: Account,
    env: Mapping[str, str],
    python: str,
    modules: Sequence[str],
    timeout: float,
) -> Batch:
    source = Path(__file__).with_name("batch_importer.py").read_text(encoding="utf-8")
    batch, left = Batch(), list(modules)
    while left:
        argv = (python, "-c", source, MARK, *left)
        probe = Probe("import", "a batch of imports", left[0], argv, needs_workdir=False)
        outcome = runner.run(probe, account, env, timeout)
        marks, _ = read_marks(outcome.output)
        started = marks.get("started", [])
        if not started:
            break
        batch.imported.update(marks.get("imported", []))
        batch.ran.update(marks.get("exited", []))
        for line in marks.get("missing", []):
            module, _, missing = line.partition(" ")
            batch.missing[module] = missing
        if outcome.status is None and len(started) > 1:
            started.pop()  # The others used up its time, so it gets the next batch's.
        elif outcome.status in (None, 0) and started[-1] not in (*batch.imported, *batch.missing):
            batch.ran.add(started[-1])
        left = [module for module in left if module not in started]
    return batch
