"""Writes the files that an image stores about its own check."""

from pathlib import Path

from bakeproof.check.policy.baseline import Baseline, dump_baseline
from bakeproof.check.report.model import Report, dump_report
from bakeproof.contract.model import Contract
from bakeproof.contract.writer import dump_contract
from bakeproof.core.atomic import write_files


def write_records(folder: Path, report: Report, contract: Contract, baseline: Baseline) -> None:
    write_files(
        {
            folder / "report.json": dump_report(report),
            folder / "contract.toml": dump_contract(contract),
            folder / "baseline.json": dump_baseline(baseline),
        }
    )
