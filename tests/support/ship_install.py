"""Installs bakeproof as a user would: into a new environment, far from this checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from support.cli import REPOSITORY

GIT = ("git", "-c", "user.name=tests", "-c", "user.email=tests@example.invalid")


def run(*command, cwd=None, env=None):
    result = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env={**os.environ, **(env or {})},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-8000:]
    return result.stdout


def committed_copy(folder):
    """A repository with the working tree's files, so that uncommitted work is tested too."""
    listed = run(
        *GIT, "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=REPOSITORY
    )
    for name in listed.split("\0"):
        if (REPOSITORY / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, folder / name)
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "copy"]):
        run(*GIT, *step, cwd=folder)
    return folder


def build_wheel(source, folder):
    """Through the sdist, as a release is built."""
    run(sys.executable, "-m", "uv", "build", "--no-build-isolation", "--offline", "--python",
        sys.executable, "--out-dir", folder, source)  # fmt: skip
    return next(folder.glob("*.whl"))


def install_bakeproof(prefix, requirement):
    """Returns the new `bakeproof` program. Its dependencies are borrowed, so no index is asked."""
    uv = (sys.executable, "-m", "uv")
    run(*uv, "venv", "--python", sys.executable, prefix)
    (site,) = prefix.glob("lib/python*/site-packages")
    # A folder named in a .pth file has its own .pth files ignored, so this checkout stays unseen.
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib") + "\n")
    options = (
        "--no-deps",
        "--no-build-isolation",
        "--no-cache",
        "--no-index",
        "--compile-bytecode",
    )
    run(*uv, "pip", "install", "--python", prefix, *options, requirement)
    imported = run(prefix / "bin/python", "-c", "import bakeproof; print(bakeproof.__file__)")
    assert Path(imported.strip()).is_relative_to(site)
    return prefix / "bin/bakeproof"
