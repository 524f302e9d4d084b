"""The half of `bakeproof check IMAGE` that runs inside a throw-away container of the image."""

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from bakeproof.check.dry_run.request import gate_request
from bakeproof.check.gate import run_gate, with_contract
from bakeproof.check.image.system import Config, make_subject
from bakeproof.check.options import Options
from bakeproof.check.report.model import Report, dump_report
from bakeproof.contract.reader import parse_contract
from bakeproof.contract.writer import dump_contract
from bakeproof.core.errors import BakeproofError
from bakeproof.core.rootfs import Root
from bakeproof.dryrun.outcome import with_tuples

FOLDER = "/.bakeproof-check"
STANDINS = f"{FOLDER}/standins"
REPLY_MARK = "bakeproof-reply:"


@dataclass(frozen=True)
class Job:
    name: str
    config: Config
    options: Options
    contract_only: bool = False
    # They take a compiler to make, so the host sends them only to an image that asks.
    may_ask_for_standins: bool = True


def dump_job(job: Job) -> str:
    contract, baseline = job.options.contract, job.options.baseline
    document = asdict(replace(job, options=replace(job.options, contract=None, baseline=None)))
    document["options"]["contract"] = None if contract is None else dump_contract(contract)
    document["options"]["baseline"] = None if baseline is None else sorted(baseline)
    return json.dumps(document)


def _parse_job(text: str) -> Job:
    document = json.loads(text)
    config, options = with_tuples(document["config"]), with_tuples(document["options"])
    if options["contract"] is not None:
        options["contract"] = parse_contract(options["contract"].encode(), "the contract")
    if options["baseline"] is not None:
        options["baseline"] = frozenset(options["baseline"])
    return Job(**{**document, "config": Config(**config), "options": Options(**options)})


def main() -> None:
    os.chdir("/")
    reply_with(lambda: _check(_parse_job(Path(FOLDER, "job.json").read_text())))


def reply_with(job: Callable[[], Mapping[str, object]]) -> None:
    try:
        reply = job()
    except BakeproofError as error:
        reply = {"error": error.message, "fix": error.fix}
    print(f"\n{REPLY_MARK}{json.dumps(reply)}")


def _check(job: Job) -> dict[str, object]:
    subject = make_subject(Root("/", skipped=[FOLDER]), job.config, job.options.python)
    subject, origin = with_contract(subject, job.options)
    report = Report(job.name, origin)
    if not job.contract_only:
        request = None if job.options.config_only else gate_request(subject, origin == "inferred")
        if job.may_ask_for_standins and request and request.device:
            return {"wants_standins": True}
        report = run_gate(subject, origin, job.options, job.name)
    return {"report": dump_report(report), "contract": dump_contract(subject.contract)}
