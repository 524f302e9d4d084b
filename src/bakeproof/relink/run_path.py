"""The folders that an ELF file names for its own libraries, and how to add to them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from bakeproof.core.errors import BakeproofError
from bakeproof.elf.dynamic import ANCHORED, Elf


@dataclass(frozen=True)
class RunPath:
    tag: Literal["RPATH", "RUNPATH"]
    folders: tuple[str, ...]

    @classmethod
    def of(cls, elf: Elf) -> "RunPath":
        tag, text = elf.run_path
        return cls(tag, tuple(text.split(":") if text else ()))

    def appended(self, additions: Iterable[str]) -> "RunPath":
        """The same kind of entry with `additions` last, and no repeated or empty element."""
        folders: dict[str, str] = {}
        for folder in (*self.folders, *additions):
            # The loader reads an empty element as the working directory.
            if folder:
                folders.setdefault(_identity(folder), folder)
        return RunPath(self.tag, tuple(folders.values()))

    def __str__(self) -> str:
        return ":".join(self.folders)


def _identity(folder: str) -> str:
    """One spelling for each folder. `..` stays, since it may follow a symbolic link."""
    parts = folder.replace("${ORIGIN}", "$ORIGIN").split("/")
    return "/".join([parts[0], *(part for part in parts[1:] if part not in ("", "."))])


def require_anchored_folder(folder: str) -> None:
    """Refuse an addition that the loader would look for in the working directory."""
    if not folder:
        raise BakeproofError(
            "can't add an empty folder to a run path",
            fix="in a shell, write '$ORIGIN' in single quotes",
        )
    if ":" in folder or "\0" in folder:
        raise BakeproofError(
            f"can't add {folder!r} to a run path: it isn't one folder",
            fix="give each folder on its own",
        )
    if not ANCHORED.match(folder):
        raise BakeproofError(
            f"can't add {folder!r} to a run path: it would depend on the working directory",
            fix="start it with / or with $ORIGIN (one dollar sign)",
        )
