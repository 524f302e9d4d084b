"""The names that a waiver's `check` can take, in the order of a report."""

CHECKS = (
    "library",
    "symbol",
    "runpath",
    "driver",
    "toolkit",
    "package",
    "files",
    "call",
    "import",
    "command",
    "entrypoint",
    "user",
    "patch",
    "waiver",
)
