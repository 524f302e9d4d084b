"""`bakeproof smoke IMAGE...`: the testinfra checks in bakeproof.smoke."""

import argparse
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

from bakeproof import smoke
from bakeproof.core.errors import EXIT_COULD_NOT_RUN, EXIT_ERRORS_FOUND, EXIT_OK, BakeproofError
from bakeproof.host.build.named_images import default_names, images_named
from bakeproof.host.docker import engine


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "images",
        nargs="*",
        metavar="IMAGE",
        help="a local image, or a bake target (default: a team's own image)",
    )
    parser.add_argument("-k", metavar="EXPRESSION", help="run only these checks, as in pytest")
    parser.add_argument("--junit", type=Path, metavar="FILE", help="also write JUnit XML")


def run(args: argparse.Namespace) -> int:
    names = args.images or default_names()
    if not names:
        raise BakeproofError("nothing to check", fix="name an image or a target")
    if not all(map(importlib.util.find_spec, ("pytest", "testinfra"))):
        raise BakeproofError(
            "the smoke checks need pytest and testinfra",
            fix="install bakeproof with its extra: pip install '.[smoke]' in its source folder",
        )
    docker = engine.connect()
    images = [image for name in names for image in images_named(docker, name)]
    for image in images:
        docker.require_image(image)

    folder = smoke.__path__[0]
    # The settings and plugins of the project in the working directory don't apply.
    command = [sys.executable, "-m", "pytest", "-c", os.devnull, f"--rootdir={folder}", folder]
    command += [f"--confcutdir={folder}", "-p", "bakeproof.smoke.plugin", "-p", "no:cacheprovider"]
    command += ["--verbose", "--no-header", "--tb=short", "-rN"]
    command += [f"--image={image}" for image in images]
    command += ["-k", args.k] if args.k else []
    command += [f"--junitxml={args.junit.absolute()}"] if args.junit else []
    env = {**docker.env, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": ""}
    status = subprocess.run(command, env=env, cwd=folder).returncode
    return status if status in (EXIT_OK, EXIT_ERRORS_FOUND) else EXIT_COULD_NOT_RUN
