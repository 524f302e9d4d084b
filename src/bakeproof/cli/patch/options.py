"""The options that several actions of `bakeproof patch` share."""

import argparse
import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from packaging.utils import InvalidName, canonicalize_name

from bakeproof.errors import BakeproofError
from bakeproof.model.python_env import PythonEnv
from bakeproof.model.rootfs import Root

_IMAGE_PATH = "/opt/venv/bin:/usr/local/bin:/usr/bin:/bin"


def find_python(executable: str | None, root: Path | None = None) -> PythonEnv:
    if root:
        if not root.is_dir():
            raise BakeproofError(f"--root {root} is not a folder")
        python = PythonEnv.discover(Root(root), {"PATH": _IMAGE_PATH}, executable)
    else:
        executable = executable or sys.executable
        path = os.path.abspath(executable) if "/" in executable else executable
        python = PythonEnv.discover(Root("/"), os.environ, path)
    if python is None:
        raise BakeproofError(
            f"{executable} is not a Python interpreter" if executable else f"no Python in {root}",
            fix="name one with --python" + (", by its path inside the root" if root else ""),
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
    from bakeproof.host.recipes import recipes_dir

    chosen = args.patches or os.environ.get("PATCHES") or ("patches" * os.path.isdir("patches"))
    return Path(chosen) if chosen else recipes_dir() / "patches"


@contextlib.contextmanager
def host_only(action: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise BakeproofError(
            f"`bakeproof patch {action}` needs {error.name}, which this copy of bakeproof lacks",
            fix="run it on the build host, where bakeproof is installed in full",
        ) from error
