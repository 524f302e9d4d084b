"""The `--root` and `--python` options that several commands share."""

import os
from pathlib import Path

from bakeproof.core.errors import BakeproofError
from bakeproof.core.rootfs import Root
from bakeproof.core.unpacked import likely_path, open_root
from bakeproof.pyenv.environment import PythonEnv


def chosen_system(directory: Path | None, executable: str | None) -> tuple[Root, PythonEnv | None]:
    """The running system unless there is a `directory`, and its Python if it has one."""
    if directory:
        root = open_root(directory)
        python = PythonEnv.discover(root, {"PATH": likely_path(root)}, executable)
    else:
        root = Root("/")
        path = os.path.abspath(executable) if executable and "/" in executable else executable
        python = PythonEnv.discover(root, os.environ, path)
    if executable and python is None:
        raise BakeproofError(
            f"{executable} is not a Python interpreter",
            fix="name one with --python" + (", by its path inside the root" if directory else ""),
        )
    return root, python
