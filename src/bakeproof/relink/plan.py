"""Works out which files need a new run path. Writes nothing."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from bakeproof.core.errors import BakeproofError, FaultError
from bakeproof.core.rootfs import Root
from bakeproof.elf.dynamic import DamagedElf, Elf, read_elf
from bakeproof.elf.symbols import DT_DEBUG
from bakeproof.pyenv.environment import PythonEnv
from bakeproof.relink.matching import matching_files
from bakeproof.relink.run_path import RunPath, require_anchored_folder

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Repair:
    path: str  # inside the root, with links resolved
    file: Path  # the same file on this machine
    before: RunPath
    after: RunPath


class Plan:
    def __init__(self, root: Root, python: PythonEnv | None) -> None:
        self._root = root
        self._python = python
        self._matched: dict[str, Repair] = {}
        self.passed_over: set[str] = set()

    @property
    def matched(self) -> list[Repair]:
        return list(self._matched.values())

    @property
    def repairs(self) -> list[Repair]:
        return [repair for repair in self._matched.values() if repair.after != repair.before]

    def add_rule(self, match: str, add: Sequence[str], *, optional: bool = False) -> None:
        """Takes the keys of one [[relink]] table."""
        folders = self._python.search_path if self._python else ()
        files = matching_files(self._root, match, folders)
        searched = "/" if match.startswith("/") else ", ".join(folders)
        _log.debug("searched %s for %s: %d found", searched, match, len(files))
        # A glob may also catch what has no run path, such as a linker script or a static program.
        elf_files = [path for path in files if self._add(path, add)]
        if elf_files:
            return
        if optional:
            _log.debug("skipped the rule for %s: it is optional, and has nothing to repair", match)
            return
        if files:
            cause = f"it matches only files that aren't dynamically linked, such as {files[0]}"
        elif match.startswith("/"):
            cause = "no file matches"
        elif folders:
            cause = f"no file matches in {', '.join(folders)}"
        else:
            cause = "it is relative to Python's import folders, and no Python was found"
        raise FaultError(
            f'[[relink]] match = "{match}" has nothing to repair: {cause}',
            fix="correct `match`, or set `optional = true` if some bases lack the file",
        )

    def add_file(self, path: str, folders: Iterable[str]) -> None:
        real = self._root.resolve(path)
        if real is None:
            raise BakeproofError(f"no such file: {path}")
        if not self._root.is_file(real) or not self._add(real, folders):
            raise BakeproofError(f"{path} is not a dynamically linked ELF file")

    def _add(self, path: str, folders: Iterable[str]) -> bool:
        """False if `path` can't have a run path. Several rules for one file make one repair."""
        additions = tuple(folders)
        for folder in additions:
            require_anchored_folder(folder)
        repair = self._matched.get(path) or self._read(path)
        if repair is None:
            _log.debug("skipped %s: it is not a dynamically linked ELF file", path)
            self.passed_over.add(path)
            return False
        after = repair.after.appended(additions)
        if after == repair.before:
            _log.debug("skipped %s: its %s is already %s", path, after.tag, after)
        self._matched[path] = Repair(path, repair.file, repair.before, after)
        return True

    def _read(self, path: str) -> Repair | None:
        file = self._root.host_path(path)
        try:
            elf = read_elf(file) if file else None
        except DamagedElf as error:
            raise FaultError(f"can't relink {path}, which is damaged: {error}") from error
        if file is None or elf is None or not _linked_by_the_loader(elf):
            return None
        run_path = RunPath.of(elf)
        return Repair(path, Path(file), run_path, run_path)


def _linked_by_the_loader(elf: Elf) -> bool:
    """A static PIE and the loader itself relocate themselves, and crash if they have a run path."""
    if not elf.dynamic:
        return False
    if elf.interpreter:
        return True
    if not elf.is_library:
        return False
    # Older linkers don't mark a PIE, but only a program has DT_DEBUG.
    return bool(elf.needed) or not (DT_DEBUG in elf.dynamic or elf.mentions(b"_dl_debug_state"))
