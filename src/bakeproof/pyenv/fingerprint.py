"""Tells whether an environment still holds the distributions that it held when it was checked."""

import hashlib
import json

from bakeproof.pyenv.environment import PythonEnv


def fingerprint(python: PythonEnv) -> str:
    """A digest of the names of its metadata folders, which hold the versions. No file is read."""
    names = {name for folder in python.search_path for name in python.root.listdir(folder)}
    metadata = sorted(name for name in names if name.endswith((".dist-info", ".egg-info")))
    return hashlib.sha256(json.dumps(metadata).encode()).hexdigest()
