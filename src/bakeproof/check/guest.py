"""The half of `bakeproof check IMAGE` that runs inside a throw-away container of the image."""

import json
import os
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from bakeproof.check.gate import run_gate, with_contract
from bakeproof.check.image.system import Config, make_subject
from bakeproof.check.options import Options
from bakeproof.check.report.model import Report, dump_report, parse_report
from bakeproof.contract.model import Contract
from bakeproof.contract.reader import parse_contract
from bakeproof.contract.writer import dump_contract
from bakeproof.core.errors import BakeproofError
from bakeproof.core.rootfs import Root

FOLDER = "/.bakeproof-check"
REPLY_MARK = "bakeproof-reply:"


@dataclass(frozen=True)
class Job:
    name: str
    config: Config
    options: Options
    contract_only: bool = False


def dump_job(job: Job) -> str:
    contract, baseline = job.options.contract, job.options.baseline
    document = asdict(replace(job, options=replace(job.options, contract=None, baseline=None)))
    document["options"]["contract"] = None if contract is None else dump_contract(contract)
    document["options"]["baseline"] = None if baseline is None else sorted(baseline)
    return json.dumps(document)


def _parse_job(text: str) -> Job:
    document = json.loads(text)
    config, options = _with_tuples(document["config"]), _with_tuples(document["options"])
    if options["contract"] is not None:
        options["contract"] = parse_contract(options["contract"].encode(), "the contract")
    if options["baseline"] is not None:
        options["baseline"] = frozenset(map(tuple, options["baseline"]))
    return Job(document["name"], Config(**config), Options(**options), document["contract_only"])


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(v) if isinstance(v, list) else v for name, v in fields.items()}


def parse_reply(text: str) -> tuple[Report, Contract]:
    try:
        reply = json.loads(text)
        if "error" in reply:
            raise BakeproofError(str(reply["error"]), reply["fix"] and str(reply["fix"]))
        contract = parse_contract(reply["contract"].encode(), "the container's contract")
        return parse_report(reply["report"], "the container's reply"), contract
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise BakeproofError(f"the container's reply is damaged: {error}") from None


def main() -> None:
    os.chdir("/")
    job = _parse_job(Path(FOLDER, "job.json").read_text())
    reply: dict[str, str | None]
    try:
        subject = make_subject(Root("/", skipped=[FOLDER]), job.config, job.options.python)
        subject, origin = with_contract(subject, job.options)
        report = Report(job.name, origin)
        if not job.contract_only:
            report = run_gate(subject, origin, job.options, job.name)
        reply = {"report": dump_report(report), "contract": dump_contract(subject.contract)}
    except BakeproofError as error:
        reply = {"error": error.message, "fix": error.fix}
    print(f"\n{REPLY_MARK}{json.dumps(reply)}")
