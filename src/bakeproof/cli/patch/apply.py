"""`bakeproof patch apply`: apply the series to a Python environment."""

import argparse
import os
import sys
from pathlib import Path

from bakeproof.cli.patch.options import find_python
from bakeproof.contract.reader import load_contract
from bakeproof.core.errors import EXIT_OK, BakeproofError
from bakeproof.core.image_paths import LEDGER_PATH
from bakeproof.core.text import printable, table
from bakeproof.patch.apply import apply_patches, exclusive
from bakeproof.patch.folders import require_named


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--contract", type=Path, metavar="FILE", help="apply only the folders that it names")
    add(
        "--python", metavar="EXE", help="the environment to patch (default: the one that runs this)"
    )
    add("--root", type=Path, metavar="DIR", help="patch the file system unpacked in DIR")
    add(
        "--uncovered",
        choices=("error", "warn"),
        default="error",
        help="what a version that no patch covers is (default: error)",
    )
    add("--prune", action="store_true", help="take out patches that are no longer in the series")
    add("--dry-run", action="store_true", help="show what would happen, and change nothing")
    add(
        "--ledger", metavar="FILE", help=f"write the ledger here (default: {LEDGER_PATH}, if there)"
    )
    add(
        "--other-contracts",
        type=Path,
        metavar="DIR",
        help="refuse a folder of patches that neither --contract nor a DIR/*/contract.toml names",
    )


def run(args: argparse.Namespace) -> int:
    patches = args.patches or Path("patches")
    contract = load_contract(args.contract) if args.contract else None
    if args.other_contracts:
        if not args.other_contracts.is_dir():
            raise BakeproofError(f"--other-contracts {args.other_contracts} is not a folder")
        others = sorted(args.other_contracts.glob("*/contract.toml"))
        require_named(patches, [*filter(None, [args.contract]), *others])
    python = find_python(args.python, args.root)
    with exclusive(python.root.directory / python.install.prefix.lstrip("/")):
        result = apply_patches(
            find_python(args.python, args.root),  # as it is now that it is our turn
            patches,
            contract,
            allow_uncovered=args.uncovered == "warn",
            prune=args.prune,
            ledger=args.ledger and os.path.join("/" if args.root else os.getcwd(), args.ledger),
            dry_run=args.dry_run,
        )
    for notice in result.notices:
        print(printable(notice), file=sys.stderr)
    if rows := [(str(plan.package), *row) for plan in result.plans for row in plan.outcomes]:
        print(table(rows))
    verb = "would change" if args.dry_run else "changed"
    print(f"files {verb}: {result.files_changed}", file=sys.stderr)
    return EXIT_OK
