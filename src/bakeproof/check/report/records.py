"""Writes the files that an image keeps about its own check."""

import os
from collections.abc import Mapping
from pathlib import Path

from bakeproof.check.policy.baseline import Baseline, dump_baseline
from bakeproof.check.report.model import Report, dump_report
from bakeproof.contract.model import Contract
from bakeproof.contract.writer import dump_contract


def keep(folder: Path, report: Report, contract: Contract, baseline: Baseline) -> None:
    write_files(
        {
            folder / "report.json": dump_report(report),
            folder / "contract.toml": dump_contract(contract),
            folder / "baseline.json": dump_baseline(baseline),
        }
    )


def write_files(contents: Mapping[Path, str]) -> None:
    """Replace the files only once all of them have been written in full."""
    drafts = {path: path.with_name(f".{path.name}.{os.getpid()}") for path in contents}
    try:
        for path, text in contents.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            drafts[path].write_text(text, encoding="utf-8")
        for path, draft in drafts.items():
            draft.replace(path)
    finally:
        for draft in drafts.values():
            if draft.exists():
                draft.unlink()
