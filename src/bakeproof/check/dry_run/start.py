"""Runs the dry run's runner as a probe: as the right user, with no network, writing to scratch."""

import json
import logging
import os
import posixpath
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from bakeproof.check.dry_run.request import Request
from bakeproof.check.image.accounts import Account
from bakeproof.check.image.subject import Subject
from bakeproof.check.probes.local import CannotProbe, scratch_parent
from bakeproof.check.probes.probe import Probe, Runner
from bakeproof.check.probes.scratch import make_folder
from bakeproof.contract.model import expanded
from bakeproof.dryrun.outcome import Outcome, parse_outcome
from bakeproof.dryrun.plan import OUTCOME_FILE, PLAN_FILE, Plan
from bakeproof.profiles.engines import VLLM

_log = logging.getLogger(__name__)

_RUNNER = (
    "import pathlib, sys; sys.path[:] = sys.argv[2:]; "
    "from bakeproof.dryrun.runner import main; main(pathlib.Path(sys.argv[1]))"
)
# The runner keeps time itself. This only ends one that is stuck.
_LAST_RESORT_SECONDS = 12 * 3600


def start_dry_run(
    subject: Subject,
    runner: Runner,
    account: Account,
    request: Request,
    standins: str | None,
    watched_modules: Sequence[str] = (),
) -> Outcome:
    """Raises CannotProbe if the runner itself can't run."""
    if not subject.root.is_live:
        raise CannotProbe("it needs a container of the image, with Python 3.10 or newer")
    env = {"HOME": account.home, **subject.env, "PYTHONDONTWRITEBYTECODE": "1"}
    plan = _plan(subject, request, standins, watched_modules)
    with tempfile.TemporaryDirectory(prefix="bakeproof-", dir=scratch_parent()) as scratch:
        os.chmod(scratch, 0o711)
        folder = Path(scratch, "dry-run")
        make_folder(folder, account)
        (folder / PLAN_FILE).write_text(json.dumps(asdict(plan)))
        (folder / PLAN_FILE).chmod(0o644)
        argv = (sys.executable, "-I", "-S", "-B", "-c", _RUNNER, str(folder), *sys.path)
        probe = Probe("command", "the dry run", "vllm", argv)
        ended = runner.run(probe, account, env, _LAST_RESORT_SECONDS)
        for log in folder.glob("*/server.log"):
            for line in log.read_text(errors="replace").splitlines():
                _log.debug("vLLM says: %s", line)
        if ended.status != 0:
            _log.debug("the dry run's runner says: %s", ended.output)
            last_line = ended.output.strip().rpartition("\n")[2]
            raise CannotProbe(f"its runner failed: {last_line or f'status {ended.status}'}")
        return parse_outcome((folder / OUTCOME_FILE).read_text())


def _plan(
    subject: Subject, request: Request, standins: str | None, watched_modules: Sequence[str]
) -> Plan:
    python = subject.python
    assert python is not None, "callers look for vLLM first"
    beside_python = posixpath.join(posixpath.dirname(python.executable), "vllm")
    distribution = next(filter(None, map(python.distribution, VLLM.names)), None)
    deviceless_env = {**VLLM.probe_env, **expanded(subject.contract.probe_env, subject.env)}
    return Plan(
        python=python.executable,
        vllm=subject.which(beside_python) or subject.which("vllm"),
        vllm_version=distribution.version if distribution else "",
        site_folders=python.search_path,
        standins=standins,
        watched_modules=tuple(watched_modules),
        deviceless_env=tuple(deviceless_env.items()),
        **asdict(request),
    )
