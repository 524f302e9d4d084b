"""The folders under patches/, and the contracts that name them."""

from collections.abc import Iterable
from pathlib import Path

from packaging.utils import canonicalize_name

from bakeproof.contract.reader import load_contract
from bakeproof.core.errors import BakeproofError
from bakeproof.core.text import nearest
from bakeproof.patch.strays import looks_like_patch, require_reachable, stray_notice


def patch_folders(patches_dir: Path, notices: list[str] | None = None) -> dict[str, Path]:
    """Each distribution's folder, by its canonical name. `notices` hears of what else is there."""
    if not patches_dir.is_dir():
        raise BakeproofError(
            f"no such folder of patches: {patches_dir}", fix="name one with --patches DIR"
        )
    folders: dict[str, Path] = {}
    for path in sorted(patches_dir.iterdir()):
        if path.is_dir() and not path.name.startswith((".", "_")):
            other = folders.setdefault(canonicalize_name(path.name), path)
            if other != path:
                raise BakeproofError(
                    f"{other} and {path} are for the same distribution", fix="merge them"
                )
        elif looks_like_patch(path):
            require_reachable(path)
            raise BakeproofError(
                f"{path} is in no distribution's folder",
                fix="with --patches DIR, a patch is DIR/DISTRIBUTION/NNN_slug.patch",
            )
        elif (notice := stray_notice(path)) and notices is not None:
            notices.append(notice)
    return folders


def require_named(patches_dir: Path, contract_files: Iterable[Path]) -> None:
    """Refuse a folder that none of the contracts names, since no image would get its patches."""
    named = {
        canonicalize_name(name) for file in contract_files for name in load_contract(file).patches
    }
    for name, folder in patch_folders(patches_dir).items():
        if name not in named:
            meant = nearest(name, named)
            raise BakeproofError(
                f"no contract names {folder}, so no image would get its patches",
                fix=f'add "{name}" to `patches` in a contract'
                + (f", or rename the folder to {meant}" if meant else ""),
            )
