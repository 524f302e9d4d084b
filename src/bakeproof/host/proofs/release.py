"""Fetches one release or build of a distribution, without its dependencies."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from bakeproof.core.atomic import write_files
from bakeproof.core.errors import BakeproofError
from bakeproof.core.rootfs import Root
from bakeproof.host.requirements import forks, trees, urls
from bakeproof.host.tools.state import progress
from bakeproof.host.tools.uv_client import uv_result
from bakeproof.install.fork import REMOVED
from bakeproof.patch.package import Package
from bakeproof.pyenv.environment import PythonEnv

# Only the wheel's Python files are used, and those are the same for every platform.
_PYTHONS, _ANY_MACHINE = ("3.12", "3.11", "3.10", "3.13"), "x86_64"
# How uv ends where no version fits. Where it couldn't look, it ends with 2.
_NO_SOLUTION = 1
_WHEELS_ONLY = "--only-binary=:all:"


@contextmanager
def fetched_release(name: str, version: str | None, source: str | None = None) -> Iterator[Package]:
    """That version, or the newest, unpacked in a temporary folder. None of a wheel's code runs.

    `source` is a wheel's file or URL, a folder or a git+ URL. A fork of vLLM lies over `version`.
    """
    try:
        version = version and str(Version(version))
    except InvalidVersion:
        raise BakeproofError(f"{version!r} is not a version", fix="give one like 0.35.0") from None
    with tempfile.TemporaryDirectory(prefix="bakeproof-release-") as folder:
        scratch = Path(folder).resolve()
        if source is None:
            _install_release(name, version, scratch)
        elif distribution_of(source):
            _install_wheel(source, scratch)
        else:
            _install_tree(name, version, source, scratch)
        package = _package(name, scratch / "site", source or name)
        found = package.distribution.version
        if source and version and version not in (found, found.partition("+")[0]):
            raise BakeproofError(f"{source} is {package}, and --version says {version}")
        yield package


def newest_release(name: str, specifier: str) -> str | None:
    """The newest version in that range that the index has a wheel of."""
    with tempfile.TemporaryDirectory(prefix="bakeproof-release-") as scratch:
        Path(scratch, "wanted.txt").write_text(name + specifier)
        command = ["pip", "compile", "--no-deps", "--no-header", "--no-annotate", _WHEELS_ONLY]
        result = _first_solved([*command, "wanted.txt"], map(_platform, _PYTHONS), scratch)
    if result.returncode not in (0, _NO_SOLUTION):
        raise BakeproofError(f"can't list the releases of {name}:\n{result.stderr}")
    pin = re.search(r"==(\S+)", result.stdout)
    return pin[1] if pin else None


def distribution_of(source: str) -> str | None:
    """The name that a wheel's file name gives. None for what isn't a wheel."""
    name = _file_name(source)
    try:
        return parse_wheel_filename(name)[0] if name.endswith(".whl") else None
    except (InvalidWheelFilename, InvalidVersion) as error:
        raise BakeproofError(f"{source} isn't named as a wheel: {error}") from None


def _file_name(source: str) -> str:
    return os.path.basename(unquote(urlsplit(source).path) if "://" in source else source)


def _platform(python: str, machine: str = _ANY_MACHINE) -> list[str]:
    platform = f"--python-platform={machine}-manylinux_2_39"
    return [f"--python={sys.executable}", f"--python-version={python}", platform]


def _first_solved(
    command: list[str], choices: Iterable[list[str]], folder: str
) -> "subprocess.CompletedProcess[str]":
    """uv's result with the first choice of options that a version fits, or else with the first."""
    results = []
    for options in choices:
        results.append(uv_result(["--quiet", *command, *options], folder))
        if results[-1].returncode != _NO_SOLUTION:
            return results[-1]
    return results[0]


def _install(wanted: str, shown: str, choices: list[list[str]], scratch: Path, fix: str) -> None:
    # In a file, where `ps` doesn't show a login.
    (scratch / "wanted.txt").write_text(wanted)
    # A cache in the same folder lets uv link the files, and leaves no gigabyte behind.
    command = ["pip", "install", "--no-deps", "--cache-dir=cache", "--target=site"]
    result = _first_solved([*command, "--requirements=wanted.txt"], choices, str(scratch))
    if result.returncode:
        raise BakeproofError(f"can't fetch {shown}:\n{result.stderr}", fix=fix)


def _install_release(name: str, version: str | None, scratch: Path) -> None:
    wanted = f"{name}=={version}" if version else name
    progress(f"fetching {wanted if version else f'the newest {name}'}")
    fix = "check the version, and that the package index (PACKAGE_INDEX) has its wheel"
    _install(wanted, wanted, [[_WHEELS_ONLY, *_platform(p)] for p in _PYTHONS], scratch, fix)


def _install_wheel(source: str, scratch: Path) -> None:
    """As if on the platform that it was built for."""
    if "://" not in source and not os.path.isfile(source):
        raise BakeproofError(f"no such wheel: {source}")
    name, _, _, tags = parse_wheel_filename(_file_name(source))
    tag = min(tags, key=str)
    python = f"3.{tag.abi[3:]}" if re.fullmatch(r"cp3\d+", tag.abi) else _PYTHONS[0]
    machine = "aarch64" if tag.platform.endswith("aarch64") else _ANY_MACHINE
    url = source if "://" in source else Path(source).absolute().as_uri()
    progress(f"fetching {urls.public(source)}")
    _install(f"{name} @ {url}", source, [_platform(python, machine)], scratch, "check its address")


def _install_tree(name: str, version: str | None, source: str, scratch: Path) -> None:
    tree = scratch / "tree"
    if source.startswith("git+"):
        trees.check_out(source, "", tree)
    elif os.path.isdir(source):
        trees.copy(Path(source).resolve(), tree)
    else:
        raise BakeproofError(
            f"{source} is no wheel, folder or repository",
            fix="put git+ before the URL of a repository",
        )
    if name != "vllm":
        options = [f"--python={sys.executable}", "--no-sources"]
        _install(tree.as_uri(), source, [options], scratch, "build its wheel, and name that")
        return
    version = version or _started_from(tree, source)
    forks.pack(tree, version, urls.public(source), scratch / "fork.zip")
    _install_release(name, version, scratch)
    with zipfile.ZipFile(scratch / "fork.zip") as fork:
        for removed in json.loads(fork.read(REMOVED)):
            (scratch / "site" / removed).unlink(missing_ok=True)
        names = set(fork.namelist()) - {REMOVED}
        write_files({scratch / "site" / member: fork.read(member) for member in names})


def _started_from(tree: Path, source: str) -> str:
    if (tree / ".git").exists() and shutil.which("git"):
        nearest = trees.git(tree, "describe", "--tags", "--abbrev=0", "--match=v[0-9]*")
        if tag := nearest.stdout.strip():
            return tag.removeprefix("v")
    raise BakeproofError(
        f"{source} has no tag that tells which release it started from",
        fix="name that release with --version",
    )


def _package(name: str, site: Path, shown: str) -> Package:
    python = PythonEnv.discover(Root("/"), {"PYTHONPATH": str(site)}, sys.executable)
    distribution = python and python.distribution(name)
    if not (python and distribution and distribution.site == str(site)):
        raise BakeproofError(f"{shown} doesn't hold {name}", fix="correct --distribution")
    return Package(python, distribution)
