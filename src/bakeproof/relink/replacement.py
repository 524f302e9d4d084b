"""Replaces a set of files together, or none of them."""

import contextlib
import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from types import TracebackType

from bakeproof.core.atomic import draft_of
from bakeproof.core.errors import BakeproofError


class Replacement:
    """Edit a `draft` of each file, then `publish`. An exception puts every original back."""

    def __init__(self) -> None:
        self._cleanup = contextlib.ExitStack()
        self._drafts: dict[Path, Path] = {}
        self._backups: dict[Path, Path] = {}

    def __enter__(self) -> "Replacement":
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if error is not None:
            for file, backup in reversed(self._backups.items()):
                os.replace(backup, file)
        self._cleanup.close()

    def draft(self, file: Path) -> Path:
        draft = self._cleanup.enter_context(draft_of(file))
        try:
            draft.touch(0o600, exist_ok=False)
        except OSError as error:
            raise BakeproofError(f"can't write in {file.parent}: {error.strerror}") from error
        self._drafts[file] = draft
        return Path(shutil.copyfile(file, draft))

    def publish(self, files: Iterable[Path]) -> None:
        """Put their drafts in place, in this order."""
        for file in files:
            draft = self._drafts[file]
            _copy_attributes(file, draft)
            backup = self._cleanup.enter_context(draft_of(file))
            _back_up(file, backup)
            self._backups[file] = backup
            os.replace(draft, file)


def _back_up(file: Path, backup: Path) -> None:
    try:
        os.link(file, backup)
    except OSError:
        shutil.copy2(file, backup)


def _copy_attributes(original: Path, draft: Path) -> None:
    wanted, current = original.stat(), draft.stat()
    if (wanted.st_uid, wanted.st_gid) != (current.st_uid, current.st_gid):
        # First, because it clears set-user-ID bits and capabilities.
        os.chown(draft, wanted.st_uid, wanted.st_gid)
    shutil.copystat(original, draft)
    # With its old time and size, a layer diff or rsync would take the file for unchanged.
    os.utime(draft)
