"""Runs a contract's probes side by side, as each user that it must work for."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from bakeproof.check.image.accounts import Account, arbitrary_account
from bakeproof.check.image.subject import Subject
from bakeproof.check.policy.merging import Failure
from bakeproof.check.probes.diagnosis import diagnose
from bakeproof.check.probes.local import scratch_parent
from bakeproof.check.probes.probe import Probe, Runner
from bakeproof.check.rules.native import write_driver_standins
from bakeproof.check.rules.native.survey import Survey
from bakeproof.check.rules.users import ANY_USER
from bakeproof.contract.model import expanded

# Each import of torch takes most of a gigabyte.
_MAX_PARALLEL = 8
_NOT_ROOT = re.compile(r"Permission denied|getpwuid|No username set")
_WRITE_DENIED = re.compile(r"Permission denied: '[^']*(cache|config|local)")


@contextlib.contextmanager
def driver_standins(subject: Subject, survey: Survey) -> Iterator[str | None]:
    """A scratch folder of stand-ins for the contract's host libraries, if it names any."""
    with tempfile.TemporaryDirectory(prefix="bakeproof-", dir=scratch_parent()) as folder:
        written = write_driver_standins(subject, Path(folder), survey)
        for path in (Path(folder), *written):
            os.chmod(path, 0o755)
        yield folder if written else None


def run_probes(
    subject: Subject,
    runner: Runner,
    account: Account,
    probes: Sequence[Probe],
    standins: str | None = None,
) -> list[Failure | None]:
    """One entry for each probe, None if it passed. `account` is the image's own user."""
    session = _Session(subject, runner, account, standins and runner.place_standins(standins))
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with ThreadPoolExecutor(min(cores or 1, _MAX_PARALLEL)) as pool:
        try:
            return list(pool.map(session.verify, probes))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            runner.close()


class _Session:
    def __init__(
        self, subject: Subject, runner: Runner, account: Account, standins: str | None
    ) -> None:
        self._subject = subject
        self._runner = runner
        self._account = account
        self._standins = standins
        wants_stranger = subject.contract.any_user and runner.can_switch_user
        self._stranger = arbitrary_account(subject.root) if wants_stranger else None

    def verify(self, probe: Probe) -> Failure | None:
        if self._stranger is None:
            return self._as_own_user(probe)
        label = f"{probe.label} as {ANY_USER}"
        failure = self._attempt(replace(probe, label=label), self._stranger)
        # Root may do whatever a stranger may, so one passing run proves both.
        if failure is None and self._account.uid == 0:
            return None
        if own_failure := self._as_own_user(probe):
            return own_failure
        if failure is None:
            return None
        hint = failure.finding.hint
        if _WRITE_DENIED.search(failure.evidence):
            hint = "set ENV HOME to a folder that group 0 can write, and leave no cache in it"
        return replace(failure, finding=replace(failure.finding, check="user", hint=hint))

    def _as_own_user(self, probe: Probe) -> Failure | None:
        failure = self._attempt(probe, self._account)
        if failure and self._account.uid and _NOT_ROOT.search(failure.evidence):
            message = f"as UID {self._account.uid}, {failure.finding.message}"
            return replace(failure, finding=replace(failure.finding, check="user", message=message))
        return failure

    def _attempt(self, probe: Probe, account: Account) -> Failure | None:
        contract = self._subject.contract
        image = {"HOME": account.home, **self._subject.env}
        added = expanded(contract.probe_env, image)
        env = {**image, **added, **probe.settings}
        env["PYTHONDONTWRITEBYTECODE"] = "1"
        if self._standins:
            folders = [env.get("LD_LIBRARY_PATH", ""), self._standins]
            env["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
        outcome = self._runner.run(probe, account, env, contract.probe_timeout)
        return diagnose(probe, outcome, contract.probe_timeout)
