"""The package that `patch new` and `patch import` write a patch for."""

import argparse
import contextlib
from collections.abc import Iterator, Sequence

from packaging.utils import canonicalize_name

from bakeproof.cli.host_only import host_only
from bakeproof.cli.patch.options import add_source_option, chosen_distribution, find_python
from bakeproof.core.errors import BakeproofError
from bakeproof.patch.catalog import Catalog
from bakeproof.patch.package import Package


def add_original_options(parser: argparse.ArgumentParser) -> None:
    original = parser.add_mutually_exclusive_group()
    original.add_argument(
        "--python", metavar="EXE", help="compare with this environment's (default: the running one)"
    )
    original.add_argument("--version", metavar="V", help="compare with this release, fetched")
    add_source_option(parser)


@contextlib.contextmanager
def original_package(
    args: argparse.Namespace, catalog: Catalog, guesses: Sequence[str], otherwise: str | None = None
) -> Iterator[Package]:
    """`guesses` are folder names, which count if a distribution of that name is known."""
    known, names = catalog.distributions, [*map(canonicalize_name, guesses)]
    if args.python and args.source:
        raise BakeproofError("--python and --source exclude each other")
    if args.version or args.source:
        with host_only("--version and --source"):
            from bakeproof.host.proofs.release import fetched_release
        name = chosen_distribution(args, known, next((n for n in names if n in known), otherwise))
        with fetched_release(name, args.version, args.source) as package:
            yield package
        return
    python = find_python(args.python)
    name = chosen_distribution(args, known, next(filter(python.distribution, names), None))
    distribution = python.distribution(name)
    if distribution is None:
        raise BakeproofError(
            f"{name} isn't installed for {python.executable}",
            fix="name the original with --python or --version, and --distribution",
        )
    yield Package(python, distribution)
