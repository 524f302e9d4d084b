"""`bakeproof new DIR --from TARGET|IMAGE`."""

import argparse
import shlex
from pathlib import Path

from bakeproof.core.errors import EXIT_OK
from bakeproof.core.text import printable
from bakeproof.host.team.new import write_team


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", metavar="DIR", type=Path, help="made if missing; nothing in it is overwritten")
    add(
        "--from",
        dest="base",
        required=True,
        metavar="TARGET|IMAGE",
        help="a target, such as cuda or cann-910b, or an image that holds vLLM",
    )
    add("--tag", metavar="NAME:TAG", help="of the team's image (default: the folder's name)")


def run(args: argparse.Namespace) -> int:
    written = write_team(args.folder, args.base, args.tag)
    folder = printable(shlex.quote(str(args.folder)))
    if written:
        print(f"wrote {len(written)} files in {folder}")
        print(f"next: cd {folder}, then `bakeproof lock` and `bakeproof build`")
    else:
        print(f"{folder} already holds these files")
    return EXIT_OK
