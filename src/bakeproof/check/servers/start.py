"""Starts a server, under the watcher where that can run."""

import json
import logging
from collections.abc import Mapping
from dataclasses import asdict, replace

from bakeproof.check.image.accounts import Account
from bakeproof.check.probes.own_module import run_own_module
from bakeproof.check.probes.probe import Probe, Runner
from bakeproof.check.servers.record import RECORD_FILE, TASK_FILE, Record, Task, parse_record

_log = logging.getLogger(__name__)

_WATCHER = "bakeproof.check.servers.watcher"
# The watcher keeps time itself. This only ends one that is stuck.
_LAST_RESORT_FACTOR = 50
_UNWATCHED_SECONDS = 3


def watch(runner: Runner, account: Account, env: Mapping[str, str], task: Task) -> Record:
    """For the system that this runs in. Raises CannotProbe if the watcher itself can't run."""
    record = _watch_once(runner, account, env, task)
    if record.seen.status and record.replies and not any(status for _, status in record.replies):
        # Either our request ended it, or it opened its port before its start could fail.
        alone = _watch_once(runner, account, env, replace(task, is_left_alone=True))
        if alone.seen.status:
            return alone
    return record


def _watch_once(runner: Runner, account: Account, env: Mapping[str, str], task: Task) -> Record:
    files = {TASK_FILE: json.dumps(asdict(task))}
    timeout = (task.timeout + 10) * _LAST_RESORT_FACTOR
    with run_own_module(_WATCHER, files, runner, account, env, timeout) as folder:
        record = parse_record((folder / RECORD_FILE).read_text())
    for line in record.seen.output.splitlines():
        _log.debug("%s says: %s", task.argv[0], line)
    return record


def run_unwatched(runner: Runner, account: Account, env: Mapping[str, str], task: Task) -> Record:
    """Where bakeproof can't run beside it, only its end can be seen."""
    probe = Probe("command", "a server", task.argv[0], tuple(task.argv))
    return Record(runner.run(probe, account, env, _UNWATCHED_SECONDS))
