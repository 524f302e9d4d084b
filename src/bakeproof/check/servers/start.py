"""Runs the watcher as a probe: as the right user, with no network, writing to scratch."""

import json
import logging
import os
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from bakeproof.check.image.accounts import Account
from bakeproof.check.probes.local import CannotProbe, scratch_parent
from bakeproof.check.probes.probe import Probe, Runner
from bakeproof.check.probes.scratch import make_folder
from bakeproof.check.probes.tracebacks import steady
from bakeproof.check.servers.record import RECORD_FILE, TASK_FILE, Record, Task

_log = logging.getLogger(__name__)

_WATCHER = (
    "import pathlib, sys; sys.path[:] = sys.argv[2:]; "
    "from bakeproof.check.servers.watcher import main; main(pathlib.Path(sys.argv[1]))"
)
# The watcher keeps time itself. This only ends one that is stuck.
_LAST_RESORT_FACTOR = 50
_UNWATCHED_SECONDS = 3


def watch(runner: Runner, account: Account, env: Mapping[str, str], task: Task) -> Record:
    """For the system that this runs in. Raises CannotProbe if the watcher itself can't run."""
    with tempfile.TemporaryDirectory(prefix="bakeproof-", dir=scratch_parent()) as scratch:
        os.chmod(scratch, 0o711)
        folder = Path(scratch, "server")
        make_folder(folder, account)
        (folder / TASK_FILE).write_text(json.dumps(asdict(task)))
        (folder / TASK_FILE).chmod(0o644)
        argv = (sys.executable, "-I", "-S", "-B", "-c", _WATCHER, str(folder), *sys.path)
        probe = Probe("command", "a server's watcher", task.argv[0], argv)
        ended = runner.run(probe, account, env, (task.timeout + 10) * _LAST_RESORT_FACTOR)
        if ended.status != 0:
            _log.debug("the watcher says: %s", ended.output)
            last_line = steady(ended.output.strip().rpartition("\n")[2])
            raise CannotProbe(f"its watcher failed: {last_line or f'status {ended.status}'}")
        record = Record(**json.loads((folder / RECORD_FILE).read_text()))
    for line in record.output.splitlines():
        _log.debug("%s says: %s", task.argv[0], line)
    return record


def run_unwatched(runner: Runner, account: Account, env: Mapping[str, str], task: Task) -> Record:
    """Where bakeproof can't run beside it, only its end can be seen."""
    probe = Probe("command", "a server", task.argv[0], tuple(task.argv))
    ended = runner.run(probe, account, env, _UNWATCHED_SECONDS)
    return Record(status=ended.status, output=ended.output)
