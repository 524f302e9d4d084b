"""The records that a build keeps in its image: its contract, report and patch ledger."""

from bakeproof.check.report import Report, parse_report
from bakeproof.host.image_files import ImageFiles
from bakeproof.model.contract import Contract
from bakeproof.model.contract_reader import parse_contract
from bakeproof.model.image_paths import CONTRACT_PATH, LEDGER_PATH, REPORT_PATH
from bakeproof.model.patch_ledger import Entry, parse_ledger


def kept_contract(files: ImageFiles) -> Contract | None:
    contract = files.read(CONTRACT_PATH)
    return None if contract is None else parse_contract(contract, f"the image's {CONTRACT_PATH}")


def kept_patches(files: ImageFiles) -> tuple[Entry, ...]:
    """The patches that the image carries."""
    ledger = files.read(LEDGER_PATH)
    return () if ledger is None else parse_ledger(ledger).carried


def kept_report(files: ImageFiles) -> Report | None:
    report = files.read(REPORT_PATH)
    return None if report is None else parse_report(report, f"the image's {REPORT_PATH}")
