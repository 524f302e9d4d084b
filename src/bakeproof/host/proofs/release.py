"""Fetches one release of a distribution, without its dependencies, from the host's index."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from packaging.version import InvalidVersion, Version

from bakeproof.core.errors import BakeproofError
from bakeproof.core.rootfs import Root
from bakeproof.host.tools.state import progress
from bakeproof.host.tools.uv_client import run_uv
from bakeproof.patch.package import Package
from bakeproof.pyenv.environment import PythonEnv

# Only the wheel's Python files are used, and those are the same for every platform.
_WHEEL = ("--python-version=3.12", "--python-platform=x86_64-manylinux_2_39")


@contextmanager
def fetched_release(name: str, version: str | None) -> Iterator[Package]:
    """That version, or the newest, unpacked in a temporary folder. None of its code runs."""
    try:
        wanted = f"{name}=={Version(version)}" if version else name
    except InvalidVersion:
        raise BakeproofError(f"{version!r} is not a version", fix="give one like 0.35.0") from None
    progress(f"fetching {wanted if version else f'the newest {name}'}")
    with tempfile.TemporaryDirectory(prefix="bakeproof-release-") as scratch:
        site = os.path.join(os.path.realpath(scratch), "site")
        command = ["pip", "install", "--no-deps"]
        # A cache in the same folder lets uv link the files, and leaves no gigabyte behind.
        command += [f"--cache-dir={scratch}/cache", f"--target={site}", "--only-binary=:all:"]
        reason = run_uv([*command, f"--python={sys.executable}", *_WHEEL, "--", wanted], scratch)
        python = PythonEnv.discover(Root("/"), {"PYTHONPATH": site}, sys.executable)
        distribution = python and python.distribution(name)
        if reason or not (python and distribution and distribution.site == site):
            raise BakeproofError(
                f"can't fetch {wanted}:\n{reason or 'uv installed nothing'}",
                fix="check the version, and that the package index (PACKAGE_INDEX) has its wheel",
            )
        yield Package(python, distribution)
