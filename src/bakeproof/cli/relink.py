"""`bakeproof relink`: add folders to the run paths of ELF files."""

import argparse
import os
import sys
from pathlib import Path

from bakeproof.cli.options import chosen_system
from bakeproof.contract.reader import load_contract
from bakeproof.core.errors import EXIT_OK, BakeproofError
from bakeproof.core.lock import exclusive
from bakeproof.core.text import printable
from bakeproof.relink.apply import apply_repairs, remove_leftovers
from bakeproof.relink.plan import Plan


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="*", metavar="FILE", help="ELF files to give --add")
    rules = parser.add_mutually_exclusive_group(required=True)
    rules.add_argument(
        "--contract", type=Path, metavar="FILE", help="apply this contract's [[relink]] rules"
    )
    rules.add_argument(
        "--add",
        action="append",
        metavar="FOLDER",
        help="append this folder, such as '$ORIGIN', to each FILE's run path; can be repeated",
    )
    parser.add_argument(
        "--root", type=Path, metavar="DIR", help="work on the file system unpacked in DIR"
    )
    parser.add_argument(
        "--python",
        metavar="PATH",
        help="the Python whose import folders and RECORDs to use (default: the first on PATH)",
    )
    parser.add_argument("--dry-run", action="store_true", help="show the changes and make none")


def run(args: argparse.Namespace) -> int:
    if args.add and not args.files:
        raise BakeproofError("--add needs at least one FILE")
    if args.contract and args.files:
        raise BakeproofError("--contract takes no FILE: its [[relink]] rules name the files")
    # Before anything is read: the other run changes what there is to repair.
    with exclusive(args.root if args.root and args.root.is_dir() else Path("/")):
        return _relink(args)


def _relink(args: argparse.Namespace) -> int:
    rules = load_contract(args.contract).relinks if args.contract else ()

    root, python = chosen_system(args.root, args.python)
    plan = Plan(root, python)
    for rule in rules:
        plan.add_rule(rule.match, rule.add, optional=rule.optional)
    for file in args.files:
        plan.add_file(os.path.join("/" if args.root else os.getcwd(), file), args.add)

    repairs = plan.repairs
    if not args.dry_run:
        remove_leftovers(plan.matched, root, python)
        apply_repairs(repairs, root, python)
    for repair in repairs:
        was = str(repair.before) or "none"
        print(printable(f"{repair.path}: {repair.after.tag} {repair.after} (was {was})"))
    for path in sorted(plan.passed_over):
        print(printable(f"passed over {path}: it isn't dynamically linked"), file=sys.stderr)
    done = "to relink" if args.dry_run else "relinked"
    unchanged = len(plan.matched) - len(repairs)
    print(f"{len(repairs)} {done}, {unchanged} already right", file=sys.stderr)
    return EXIT_OK
