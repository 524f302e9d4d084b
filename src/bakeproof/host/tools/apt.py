"""Takes Debian packages from the host's mirror, without installing anything on the host."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from bakeproof.core.errors import BakeproofError

SUITE = "trixie"
NEXT_SUITE = "forky"
_RELEASES = ("bookworm", SUITE, NEXT_SUITE, "oldstable", "stable", "testing", "sid")
KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")


@cache
def mirror() -> str | None:
    """The Debian archive that this host uses, or None if the host isn't Debian."""
    if not (shutil.which("apt-get") and KEYRING.exists()):
        return None
    if chosen := os.environ.get("DEBIAN_MIRROR", "").split():
        return chosen[0]
    return _host_archive("")


def security_mirror() -> str | None:
    """The second URL in DEBIAN_MIRROR, or else where this host takes its security fixes."""
    chosen = os.environ.get("DEBIAN_MIRROR", "").split()
    return chosen[1] if len(chosen) > 1 else _host_archive("-security")


def _host_archive(suffix: str) -> str | None:
    # --no-release-info also answers on a host that has never run `apt-get update`.
    listing = subprocess.run(
        ["apt-get", "indextargets", "--no-release-info", "--format", "$(RELEASE) $(REPO_URI)"],
        capture_output=True,
        text=True,
    )
    for line in listing.stdout.splitlines():
        release, _, uri = line.partition(" ")
        if release in (name + suffix for name in _RELEASES):
            return uri.rstrip("/")
    return None


def unpack(packages: Sequence[str], destination: Path, suite: str = SUITE) -> None:
    """Unpack `packages`, without their dependencies. apt checks the archive's signature."""
    archive = mirror()
    if archive is None:
        raise BakeproofError(
            f"can't fetch {', '.join(packages)}: this host has no Debian mirror",
            fix="install it with the system's package manager",
        )
    with tempfile.TemporaryDirectory(prefix="bakeproof-apt-") as scratch:
        state = Path(scratch)
        (state / "lists/partial").mkdir(parents=True)
        (state / "sources.list").write_text(f"deb [signed-by={KEYRING}] {archive} {suite} main\n")
        options = {
            "Dir::Etc::SourceList": state / "sources.list",
            "Dir::Etc::SourceParts": "-",
            "Dir::State::Lists": state / "lists",
            "Dir::State::Status": "/dev/null",
            "Dir::Cache": state,
            "Acquire::Languages": "none",
            "Acquire::Retries": 3,
            "APT::Update::Error-Mode": "any",
            "APT::Sandbox::User": "root",
        }
        apt = ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in options.items())]
        _run([*apt, "update"], state)
        _run([*apt, "download", *packages], state)
        for package in state.glob("*.deb"):
            _run(["dpkg", "-x", str(package), str(destination)], state)


def _run(command: list[str], folder: Path) -> None:
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if result.returncode:
        raise BakeproofError(
            f"can't fetch Debian packages: {result.stderr.strip()}",
            fix="check the host's apt sources, or set DEBIAN_MIRROR",
        )
