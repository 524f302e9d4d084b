"""`bakeproof patch new`: turn an edited copy of a package into the next patch."""

import argparse
import contextlib
import sys
from pathlib import Path

from packaging.utils import canonicalize_name

from bakeproof.cli.host_only import host_only
from bakeproof.cli.patch.options import chosen_distribution, find_python, series_to_write_in
from bakeproof.core.errors import EXIT_OK, BakeproofError
from bakeproof.core.text import printable
from bakeproof.patch.new import write_new_patch
from bakeproof.patch.package import Package
from bakeproof.patch.series import stem_of


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("edited", type=Path, metavar="EDITED", help="the edited copy of the package's folder")
    add("slug", metavar="SLUG", help="the patch's name; an existing one adds a version line to it")
    add("--distribution", metavar="NAME", help="default: EDITED's name if it has patches, or vllm")
    original = parser.add_mutually_exclusive_group()
    original.add_argument(
        "--python", metavar="EXE", help="compare with this environment's (default: the running one)"
    )
    original.add_argument("--version", metavar="V", help="compare with this release, fetched")


def run(args: argparse.Namespace) -> int:
    catalog = series_to_write_in(args)
    folders = catalog.distributions
    copied = canonicalize_name(args.edited.resolve().name)
    with contextlib.ExitStack() as stack:
        if args.version:
            with host_only("patch new --version"):
                from bakeproof.host.proofs.release import fetched_release
            name = chosen_distribution(args, folders, copied if copied in folders else None)
            package = stack.enter_context(fetched_release(name, args.version))
        else:
            python = find_python(args.python)
            name = chosen_distribution(
                args, folders, copied if python.distribution(copied) else None
            )
            distribution = python.distribution(name)
            if distribution is None:
                raise BakeproofError(
                    f"{name} isn't installed for {python.executable}",
                    fix="name the original with --python or --version, and --distribution",
                )
            package = Package(python, distribution)
        new = write_new_patch(package, args.edited, catalog, args.slug)
    print(printable(str(new.path)))
    proof = f"{stem_of(new.path.name)}.proof.py"
    for line in (*(f"  {file}" for file in new.files), *new.notices):
        print(printable(line), file=sys.stderr)
    print(f"next: fill in its header; its proof goes beside it, as {proof}", file=sys.stderr)
    return EXIT_OK
