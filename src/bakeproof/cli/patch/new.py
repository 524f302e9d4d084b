"""`bakeproof patch new`: turn an edited copy of a package into the next patch."""

import argparse
import sys
from pathlib import Path

from bakeproof.cli.patch.options import series_to_write_in
from bakeproof.cli.patch.original import add_original_options, original_package
from bakeproof.core.errors import EXIT_OK
from bakeproof.core.text import printable
from bakeproof.patch.new import write_new_patch
from bakeproof.patch.series import stem_of


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("edited", type=Path, metavar="EDITED", help="the edited copy of the package's folder")
    add("slug", metavar="SLUG", help="the patch's name; an existing one adds a version line to it")
    add("--distribution", metavar="NAME", help="default: EDITED's name if it has patches, or vllm")
    add_original_options(parser)


def run(args: argparse.Namespace) -> int:
    catalog = series_to_write_in(args)
    with original_package(args, catalog, [args.edited.resolve().name]) as package:
        new = write_new_patch(package, args.edited, catalog, args.slug)
    print(printable(str(new.path)))
    proof = f"{stem_of(new.path.name)}.proof.py"
    for line in (*(f"  {file}" for file in new.files), *new.notices):
        print(printable(line), file=sys.stderr)
    print(f"next: fill in its header; its proof goes beside it, as {proof}", file=sys.stderr)
    return EXIT_OK
