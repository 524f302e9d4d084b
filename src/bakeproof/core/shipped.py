"""What of bakeproof goes into an image, or into a throw-away container of one."""

from collections.abc import Iterable
from pathlib import Path

# bakeproof and all that it needs there.
PACKAGES = ("bakeproof", "packaging", "tomli")
# Folders of bakeproof that only the host or a build step runs.
LEFT_OUT = ("host", "install", "recipes", "smoke")


def shipped_files(packages: Iterable[Path]) -> dict[str, Path]:
    """The files to take from the folders of PACKAGES, by their path in the import folder."""
    files = {}
    for package in packages:
        for file in sorted(package.rglob("*")):
            name = file.relative_to(package.parent)
            if file.is_file() and _ships(name):
                files[name.as_posix()] = file
    return files


def _ships(name: Path) -> bool:
    if name.parts[0] != "bakeproof":
        return name.suffix == ".py"  # tomli's compiled modules fit only one Python.
    return name.parts[1] not in LEFT_OUT and "__pycache__" not in name.parts
