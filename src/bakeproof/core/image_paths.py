"""Paths that are the same in every image."""

# What Docker gives an image that sets no PATH.
DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

# What a build stores in its image.
RECORDS_FOLDER = "/usr/share/bakeproof"
BASELINE_PATH = f"{RECORDS_FOLDER}/baseline.json"
CONTRACT_PATH = f"{RECORDS_FOLDER}/contract.toml"
LEDGER_PATH = f"{RECORDS_FOLDER}/patches.json"
REHEARSAL_PATH = f"{RECORDS_FOLDER}/rehearsal"
REPORT_PATH = f"{RECORDS_FOLDER}/report.json"
