"""The options that several actions of `bakeproof patch` share."""

import argparse
import os
import sys
from pathlib import Path

from packaging.utils import InvalidName, canonicalize_name

from bakeproof.cli.options import chosen_system
from bakeproof.core.errors import BakeproofError
from bakeproof.pyenv.environment import PythonEnv


def find_python(executable: str | None, root: Path | None = None) -> PythonEnv:
    """With neither, the one that runs this."""
    _, python = chosen_system(root, executable or (None if root else sys.executable))
    if python is None:
        raise BakeproofError(
            f"no Python in {root}", fix="name one with --python, by its path inside the root"
        )
    return python


def add_proof_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--format", choices=("text", "json"), default="text")
    add("--jobs", type=_positive, default=2, metavar="N", help="proofs at a time (default: 2)")
    add(
        "--timeout",
        type=_positive,
        default=300,
        metavar="SECONDS",
        help="for one run of one proof (default: 300)",
    )


def _positive(text: str) -> int:
    if not (text.isascii() and text.isdigit() and 0 < int(text) < 10**6):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to 999999")
    return int(text)


def chosen_distribution(
    args: argparse.Namespace, folders: dict[str, Path], guess: str | None = None
) -> str:
    name = args.distribution or guess or (next(iter(folders)) if len(folders) == 1 else "vllm")
    try:
        return canonicalize_name(name, validate=True)
    except InvalidName:
        raise BakeproofError(f"{name!r} is not the name of a distribution") from None


def patches_on_host(args: argparse.Namespace) -> Path:
    """The same folder that a build would take."""
    from bakeproof.host.build.recipes import recipes_dir

    if chosen := args.patches or os.environ.get("PATCHES"):
        return Path(chosen)
    return Path("patches") if os.path.isdir("patches") else recipes_dir() / "patches"
