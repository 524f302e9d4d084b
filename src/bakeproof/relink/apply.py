"""Carries out a plan: every file and RECORD changes, or none does."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from bakeproof.core.atomic import remove_drafts
from bakeproof.core.errors import BakeproofError
from bakeproof.core.rootfs import Root
from bakeproof.elf.dynamic import DamagedElf, Elf, read_elf
from bakeproof.pyenv.environment import PythonEnv
from bakeproof.pyenv.record import updated_record
from bakeproof.relink.patchelf import Patchelf
from bakeproof.relink.plan import Repair
from bakeproof.relink.replacement import Replacement
from bakeproof.relink.run_path import RunPath

_SMALLEST_PAGE = 4096
_MUST_STAY: dict[str, Callable[[Elf], object]] = {
    "kind": lambda elf: (elf.machine, elf.file_type, elf.is_library),
    "interpreter": lambda elf: elf.interpreter,
    "soname": lambda elf: elf.soname,
    "needed libraries": lambda elf: elf.needed,
    "flags": lambda elf: (elf.executable_stack, elf.binds_now, elf.skips_default_folders),
    "alignment": lambda elf: {(at - offset) % _SMALLEST_PAGE for at, offset, _ in elf.segments},
    "symbol versions": lambda elf: elf.versions,
    "imported symbols": lambda elf: elf.imports,
    "exported symbols": Elf.exports,
    "relocations": Elf.relocations,
}


def apply_repairs(repairs: Sequence[Repair], root: Root, python: PythonEnv | None) -> None:
    if not repairs:
        return
    patchelf = Patchelf.find()
    records = _records_listing(repairs, root, python) if python else {}
    with Replacement() as replacement:
        drafts = {}
        for repair in repairs:
            draft = drafts[Path(repair.path)] = replacement.draft(repair.file)
            patchelf.set_run_path(draft, repair.after, shown_as=repair.path)
            _verify(draft, repair)
        record_files = {Path(root.host_destination(str(record))): record for record in records}
        for file, record in record_files.items():
            content = updated_record(
                record, records[record], drafts=drafts, locate=root.host_destination
            )
            replacement.draft(file).write_bytes(content)
        # RECORDs first. After a kill, the files that still need repair bring the next run here.
        replacement.publish([*record_files, *(repair.file for repair in repairs)])


def remove_leftovers(matched: Sequence[Repair], root: Root, python: PythonEnv | None) -> None:
    """Remove the drafts and backups that a killed run left beside these files and their RECORDs."""
    records = _records_listing(matched, root, python) if python else {}
    files = [*(m.file for m in matched), *(Path(root.host_destination(str(r))) for r in records)]
    for folder in {file.parent for file in files}:
        remove_drafts(folder)


def _verify(draft: Path, repair: Repair) -> None:
    """Read the result back, since patchelf can exit 0 and leave a file wrong."""
    try:
        old, new = read_elf(repair.file), read_elf(draft)
        if old is None or new is None or RunPath.of(new) != repair.after:
            problem = f"did not give {repair.path} the {repair.after.tag} {repair.after}"
        elif changed := _changed_besides(old, new):
            problem = f"also changed the {changed} of {repair.path}"
        else:
            return
    except DamagedElf as error:
        problem = f"did not leave {repair.path} whole ({error})"
    raise BakeproofError(f"patchelf {problem}, so nothing was changed", fix="use a newer patchelf")


def _changed_besides(old: Elf, new: Elf) -> str | None:
    """The first thing that the loader would find different, other than the run path."""
    return next((name for name, read in _MUST_STAY.items() if read(old) != read(new)), None)


def _records_listing(
    repairs: Sequence[Repair], root: Root, python: PythonEnv
) -> dict[Path, list[Path]]:
    """Each RECORD that lists a repaired file, with those files, as paths inside the root."""
    records: dict[Path, list[Path]] = defaultdict(list)
    paths = {repair.path for repair in repairs}
    names = {posixpath.basename(path) for path in paths}
    for distribution in (copy for copies in python.copies.values() for copy in copies):
        record = f"{distribution.metadata_dir}/RECORD"
        for entry in distribution.record.entries if root.is_file(record) else ():
            # A row may reach its file through a linked folder.
            if posixpath.basename(entry.path) in names and root.resolve(entry.path) in paths:
                records[Path(record)].append(Path(root.destination(entry.path)))
    return records
