"""A file system that was unpacked into a folder, and so has lost its image's ENV."""

from pathlib import Path

from bakeproof.core.errors import BakeproofError
from bakeproof.core.image_paths import DEFAULT_PATH
from bakeproof.core.rootfs import Root


def open_root(directory: Path) -> Root:
    if not directory.is_dir():
        cause = "is not a folder" if directory.exists() else "does not exist"
        raise BakeproofError(f"{directory} {cause}", fix="give --root an unpacked file system")
    root = Root(directory)
    if not root.listdir("/"):
        raise BakeproofError(f"{directory} is empty or can't be read")
    return root


def likely_path(root: Root) -> str:
    """Its only venv or conda prefix is taken to be on PATH. Among several, /opt/venv is."""
    prefixes = [
        prefix
        for parent in ("", "/opt", "/app")
        for prefix in (f"{parent}/{name}" for name in root.listdir(f"{parent}/"))
        if root.exists(f"{prefix}/pyvenv.cfg") or root.exists(f"{prefix}/conda-meta")
    ]
    chosen = [prefix for prefix in prefixes if len(prefixes) == 1 or prefix == "/opt/venv"]
    return ":".join([*(f"{prefix}/bin" for prefix in chosen), DEFAULT_PATH])
