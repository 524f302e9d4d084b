"""Fetches one release of a distribution, without its dependencies, from the host's index."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

import uv
from packaging.version import InvalidVersion, Version

from bakeproof.errors import BakeproofError
from bakeproof.host import network
from bakeproof.host.state import progress
from bakeproof.model.python_env import PythonEnv
from bakeproof.model.rootfs import Root
from bakeproof.patch.package import Package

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
    index = network.package_index()
    with tempfile.TemporaryDirectory(prefix="bakeproof-release-") as scratch:
        site = os.path.join(os.path.realpath(scratch), "site")
        command = [uv.find_uv_bin(), "pip", "install", "--quiet", "--no-config", "--no-deps"]
        # A cache in the same folder lets uv link the files, and leaves no gigabyte behind.
        command += [f"--cache-dir={scratch}/cache", f"--target={site}", "--only-binary=:all:"]
        result = subprocess.run(
            [*command, f"--python={sys.executable}", *_WHEEL, "--", wanted],
            env={**os.environ, **({"UV_DEFAULT_INDEX": index} if index else {})},
            cwd=scratch,
            capture_output=True,
            text=True,
            errors="replace",
        )
        python = PythonEnv.discover(Root("/"), {"PYTHONPATH": site}, sys.executable)
        distribution = python and python.distribution(name)
        if result.returncode or not (python and distribution and distribution.site == site):
            reason = re.sub(r"://[^/@\s]+@", "://", result.stderr.strip())
            raise BakeproofError(
                f"can't fetch {wanted}:\n{reason}",
                fix="check the version, and that the package index (PACKAGE_INDEX) has its wheel",
            )
        yield Package(python, distribution)
