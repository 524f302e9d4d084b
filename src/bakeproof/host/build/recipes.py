"""Finds the recipes: the bake file, the Dockerfiles and the patches."""

from pathlib import Path

from bakeproof.core.errors import BakeproofError
from bakeproof.core.shipped import shipped_files

BAKE_FILE = "docker-bake.hcl"
PACKAGE = Path(__file__).parents[2]


def shipped_recipes() -> Path:
    """The copy in the wheel or, for an editable install, the checkout."""
    for folder in (PACKAGE / "recipes", PACKAGE.parents[1]):
        if (folder / BAKE_FILE).is_file():
            return folder
    raise BakeproofError(
        f"no {BAKE_FILE} here, and this copy of bakeproof holds none", fix="reinstall bakeproof"
    )


def recipes_dir() -> Path:
    """The current folder if it holds recipes, else the ones that came with bakeproof."""
    return Path.cwd() if Path(BAKE_FILE).is_file() else shipped_recipes()


def is_this_release(source: Path) -> bool:
    """Whether a copy of bakeproof's package holds the code that is running."""
    return source.resolve() == PACKAGE.resolve() or _code_in(source) == _code_in(PACKAGE)


def _code_in(package: Path) -> dict[str, bytes]:
    return {name: file.read_bytes() for name, file in shipped_files([package]).items()}
