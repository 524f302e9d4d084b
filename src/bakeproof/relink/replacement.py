"""Replaces a set of files together, or none of them."""

import os
import shutil
import tempfile
from pathlib import Path
from types import TracebackType

from bakeproof.core.errors import BakeproofError


class Replacement:
    """Edit a `draft` of each file, then `publish`. An exception puts every original back.

    A draft is renamed over its file, so other hard links to the original (a package cache, say)
    and processes that have it mapped keep the old content.
    """

    def __init__(self) -> None:
        self._workplaces: dict[Path, Path] = {}
        self._published: list[Path] = []

    def __enter__(self) -> "Replacement":
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if error is not None:
            for file in self._published:
                os.replace(self._workplaces[file] / "original", file)
        for workplace in self._workplaces.values():
            shutil.rmtree(workplace)

    def draft(self, file: Path) -> Path:
        try:
            workplace = Path(tempfile.mkdtemp(prefix=".relink-", dir=file.parent))
        except OSError as error:
            raise BakeproofError(f"can't write in {file.parent}: {error.strerror}") from error
        self._workplaces[file] = workplace
        return Path(shutil.copyfile(file, workplace / "draft"))

    def publish(self) -> None:
        for file, workplace in self._workplaces.items():
            if file in self._published:
                continue
            _copy_attributes(file, workplace / "draft")
            _keep(file, workplace / "original")
            self._published.append(file)
            os.replace(workplace / "draft", file)


def _keep(file: Path, spare: Path) -> None:
    try:
        os.link(file, spare)
    except OSError:
        shutil.copy2(file, spare)


def _copy_attributes(original: Path, draft: Path) -> None:
    wanted, current = original.stat(), draft.stat()
    if (wanted.st_uid, wanted.st_gid) != (current.st_uid, current.st_gid):
        # First, because it clears set-user-ID bits and capabilities.
        os.chown(draft, wanted.st_uid, wanted.st_gid)
    shutil.copystat(original, draft)
    # With its old time and size, a layer diff or rsync would take the file for unchanged.
    os.utime(draft)
