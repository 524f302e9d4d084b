"""Makes room for an image on one of GitHub's hosted runners, which start with too little."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from bakeproof.core.errors import BakeproofError

# Toolchains that the runner's image brings and that no step uses.
UNUSED_TOOLCHAINS = tuple(
    map(
        Path,
        (
            "/opt/ghc",
            "/opt/hostedtoolcache/CodeQL",
            "/opt/hostedtoolcache/go",
            "/usr/lib/jvm",
            "/usr/local/.ghcup",
            "/usr/local/lib/android",
            "/usr/local/share/powershell",
            "/usr/share/dotnet",
            "/usr/share/swift",
        ),
    )
)


def is_hosted_runner(env: Mapping[str, str]) -> bool:
    """Whether the machine is thrown away after the job. `act` imitates one on the user's own."""
    hosted = (
        env.get("GITHUB_ACTIONS") == "true" and env.get("RUNNER_ENVIRONMENT") == "github-hosted"
    )
    return hosted and not env.get("ACT")


def free_disk(env: Mapping[str, str], folders: Sequence[Path]) -> list[Path]:
    """Deletes those folders on a hosted runner, and nothing anywhere else. Returns what went."""
    present = [folder for folder in folders if folder.is_dir()] if is_hosted_runner(env) else []
    if present:
        ours = all(os.access(folder.parent, os.W_OK) and _owned(folder) for folder in present)
        command = [*(() if ours else ("sudo", "-n")), "rm", "-rf", "--", *map(str, present)]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode:
            raise BakeproofError(f"can't free the runner's disk: {result.stderr.strip()}")
    return present


def _owned(folder: Path) -> bool:
    return folder.stat().st_uid == os.geteuid()
