"""`bakeproof init DIR`."""

import argparse
import shlex
from pathlib import Path

from bakeproof.core.errors import EXIT_OK
from bakeproof.core.text import printable
from bakeproof.host.build.init import recipe_files, write_recipes


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", metavar="DIR", type=Path, help="made if missing; nothing in it is overwritten"
    )


def run(args: argparse.Namespace) -> int:
    written = write_recipes(args.folder, recipe_files())
    folder = printable(shlex.quote(str(args.folder)))
    if written:
        print(f"wrote {len(written)} files in {folder}")
        print(f"next: cd {folder}, then `bakeproof build cuda` or `docker buildx bake cuda`")
    else:
        print(f"{folder} already holds these recipes")
    return EXIT_OK
