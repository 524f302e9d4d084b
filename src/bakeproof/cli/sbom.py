"""`bakeproof sbom`."""

import argparse
import json
from pathlib import Path

from bakeproof.core.atomic import write_file
from bakeproof.core.errors import EXIT_OK, BakeproofError
from bakeproof.core.text import printable, table
from bakeproof.host.build.named_images import images_named
from bakeproof.host.docker import engine
from bakeproof.host.publish.destination import split_tag
from bakeproof.host.publish.licences import packages_by_licence
from bakeproof.host.publish.sbom import make_sbom

_EXAMPLES = 3
_LONGEST_LICENCE = 48


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("name", metavar="TARGET|IMAGE", help="a built target, or a local image")
    add(
        "--output",
        "-o",
        type=Path,
        default=Path("sbom.spdx.json"),
        metavar="FILE",
        help="where to write the SPDX document (default: %(default)s)",
    )
    add("--format", choices=("text", "json"), default="text", help="of the summary")


def run(args: argparse.Namespace) -> int:
    if args.output.exists() and not args.output.is_file():
        raise BakeproofError(f"{args.output} is not a file", fix="give --output a file's name")
    if not args.output.parent.is_dir():
        raise BakeproofError(f"there is no folder {args.output.parent} to write the SBOM in")
    docker = engine.connect()
    images = images_named(docker, args.name)
    if len(images) != 1:
        raise BakeproofError(
            f"{args.name} is a group of {len(images)} images", fix="name one target or image"
        )
    (image,) = images
    name, tag = split_tag(image.partition("@")[0])
    sbom = make_sbom(docker, image, name, tag or "latest")
    write_file(args.output, json.dumps(sbom) + "\n")

    licences = packages_by_licence(sbom)
    count = len({package for packages in licences.values() for package in packages})
    if args.format == "json":
        summary = {"image": image, "sbom": str(args.output), "packages": count}
        print(json.dumps({"schema": 1, **summary, "licences": licences}, indent=2))
    else:
        print(table([("PACKAGES", "LICENCE", "SUCH AS"), *map(_row, licences.items())]))
        print()
        print(printable(f"{count} packages in {image}; the SBOM is in {args.output}"))
    return EXIT_OK


def _row(entry: tuple[str, list[str]]) -> tuple[str, str, str]:
    licence, packages = entry
    if len(licence) > _LONGEST_LICENCE:
        licence = f"{licence[: _LONGEST_LICENCE - 3]}..."
    return str(len(packages)), licence, ", ".join(packages[:_EXAMPLES])
