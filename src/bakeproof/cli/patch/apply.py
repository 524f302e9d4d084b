"""`bakeproof patch apply`: apply the series to a Python environment."""

import argparse
import os
import sys
from pathlib import Path

from bakeproof.cli.patch.options import chosen_series, find_python, show_notices
from bakeproof.contract.reader import load_contract
from bakeproof.core.errors import EXIT_OK, BakeproofError
from bakeproof.core.image_paths import LEDGER_PATH
from bakeproof.core.lock import exclusive
from bakeproof.core.text import table
from bakeproof.patch.apply import apply_patches
from bakeproof.patch.folders import require_named
from bakeproof.patch.journal import finish_killed_run, unfinished
from bakeproof.pyenv.environment import PythonEnv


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
    catalog = chosen_series(args, None if args.team_patches else Path("patches"))
    contract = load_contract(args.contract) if args.contract else None
    if args.other_contracts:
        if not args.other_contracts.is_dir():
            raise BakeproofError(f"--other-contracts {args.other_contracts} is not a folder")
        others = sorted(args.other_contracts.glob("*/contract.toml"))
        if catalog.base:
            require_named(catalog.base, [*filter(None, [args.contract]), *others])
    python = find_python(args.python, args.root)
    with exclusive(Path(python.root.host_path(python.install.prefix) or python.root.directory)):
        result = apply_patches(
            _settled_python(args),
            catalog,
            contract,
            allow_uncovered=args.uncovered == "warn",
            prune=args.prune,
            ledger=args.ledger and os.path.join("/" if args.root else os.getcwd(), args.ledger),
            dry_run=args.dry_run,
        )
    show_notices(result.notices)
    rows = [(str(plan.package), *row) for plan in result.plans for row in plan.outcomes]
    rows += [(one.distribution, one.name, f"left out: {one.reason}") for one in result.left_out]
    if rows:
        print(table(rows))
    verb = "would change" if args.dry_run else "changed"
    print(f"files {verb}: {result.files_changed}", file=sys.stderr)
    return EXIT_OK


def _settled_python(args: argparse.Namespace) -> PythonEnv:
    """The environment as it is now that it is our turn, with no run left half done."""
    python = find_python(args.python, args.root)
    killed = unfinished(python)
    if killed and args.dry_run:
        raise BakeproofError(
            f"an earlier run on {killed[0].name} was killed half way",
            fix="run without --dry-run, which first finishes it",
        )
    for distribution in killed:
        finish_killed_run(python.root, distribution)
        show_notices(["notice: finished an earlier run that was killed"])
    return find_python(args.python, args.root) if killed else python
