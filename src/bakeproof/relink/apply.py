"""Carries out a plan: every file and RECORD changes, or none does."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from bakeproof.core.errors import BakeproofError
from bakeproof.core.rootfs import Root
from bakeproof.elf.dynamic import DamagedElf, read_elf
from bakeproof.pyenv.environment import PythonEnv
from bakeproof.pyenv.record import updated_record
from bakeproof.relink.patchelf import Patchelf
from bakeproof.relink.plan import Repair
from bakeproof.relink.replacement import Replacement
from bakeproof.relink.run_path import RunPath


def apply_repairs(repairs: Sequence[Repair], root: Root, python: PythonEnv | None) -> None:
    if not repairs:
        return
    patchelf = Patchelf.find()
    records = _records_listing(repairs, root, python) if python else {}
    with Replacement() as replacement:
        for repair in repairs:
            draft = replacement.draft(repair.file)
            patchelf.set_run_path(draft, repair.after, shown_as=repair.path)
            _verify(draft, repair)
        replacement.publish()
        for record, files in records.items():
            replacement.draft(record).write_bytes(updated_record(record, files))
        replacement.publish()


def _verify(draft: Path, repair: Repair) -> None:
    """Read the result back, since patchelf can exit 0 and leave a file wrong."""
    try:
        old, new = read_elf(str(repair.file)), read_elf(str(draft))
        as_planned = (
            old is not None
            and new is not None
            and RunPath.of(new) == repair.after
            and (new.needed, new.soname) == (old.needed, old.soname)
        )
    except DamagedElf:
        as_planned = False
    if not as_planned:
        raise BakeproofError(
            f"patchelf did not give {repair.path} the {repair.after.tag} {repair.after}, "
            "so nothing was changed",
            fix="use a newer patchelf",
        )


def _records_listing(
    repairs: Sequence[Repair], root: Root, python: PythonEnv
) -> dict[Path, list[Path]]:
    """Each RECORD that lists a repaired file, with those files. Two wheels may share one."""
    records: dict[Path, list[Path]] = defaultdict(list)
    for repair in repairs:
        for owner in python.owners(repair.path):
            # An editable install owns its checkout without listing it.
            listed = any(entry.path == repair.path for entry in owner.record.entries)
            record = root.host_path(f"{owner.metadata_dir}/RECORD")
            if listed and record is not None:
                records[Path(record)].append(repair.file)
    return records
