"""Runs uv on the host, against the host's package index."""

import os
import re
import subprocess
from collections.abc import Sequence

import uv

from bakeproof.host.tools import network


def run_uv(arguments: Sequence[str], folder: str) -> str | None:
    """None if it succeeds, and else its reason, without the password that a URL may hold."""
    index = network.package_index()
    result = subprocess.run(
        [uv.find_uv_bin(), "--quiet", "--no-config", *arguments],
        env={**os.environ, **({"UV_DEFAULT_INDEX": index} if index else {})},
        cwd=folder,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if result.returncode == 0:
        return None
    reason = re.sub(r"://[^/@\s]+@", "://", result.stderr.strip())
    return reason or f"uv ended with status {result.returncode}"
