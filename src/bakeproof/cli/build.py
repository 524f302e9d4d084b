"""`bakeproof build [TARGET...]`."""

import argparse
import json
import os
from dataclasses import asdict

from bakeproof.core.errors import EXIT_OK
from bakeproof.core.text import human_size, printable, table
from bakeproof.host.build import bases
from bakeproof.host.build.builder import build
from bakeproof.host.build.finished import BuiltImage
from bakeproof.host.docker import engine
from bakeproof.host.tools.state import progress


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("targets", nargs="*", metavar="TARGET", help="default: cann and cuda")
    parser.add_argument(
        "--bases",
        choices=bases.CHOICES,
        help="`local` contacts no image registry; `auto` (the default) falls back to that",
    )
    parser.add_argument("--format", choices=("text", "json"), default="text")
    parser.epilog = "With --verbose, it also shows the output of every step."
    parser.add_argument(
        "--no-disk-check", action="store_true", help="build on a disk that looks full"
    )


def run(args: argparse.Namespace) -> int:
    source = bases.choice(args.bases)
    docker = engine.connect()
    images = build(docker, args.targets, source, not args.no_disk_check, args.verbose)
    if args.format == "json":
        print(json.dumps({"schema": 1, "images": list(map(asdict, images))}, indent=2))
    else:
        print(table([("TAG", "SIZE", "FINDINGS"), *map(_row, images)]))
        for image in images:
            print(f"\npatches of {printable(image.tags[0])}:")
            rows = [("", patch.name, patch.outcome) for patch in image.patches]
            print(table(rows) if rows else "  none")
    if "DOCKER_HOST" in docker.settings and "DOCKER_HOST" not in os.environ:
        progress('to use `docker` with the private engine: eval "$(bakeproof engine env)"')
    return EXIT_OK


def _row(image: BuiltImage) -> tuple[str, str, str]:
    findings = f"{image.errors} errors, {image.warnings} warnings, {image.waived} waived"
    return ", ".join(image.tags), human_size(image.size), findings
