import os
import subprocess
import sys
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]


def bakeproof(*args, cwd=REPOSITORY, env=None, input=""):
    """Runs the command as a user would. `env` adds to the environment."""
    return subprocess.run(
        [sys.executable, "-m", "bakeproof", *map(str, args)],
        cwd=cwd,
        env={**os.environ, **(env or {})},
        input=input,
        capture_output=True,
        text=True,
    )
