"""Notes a run's writes before the first of them, so that the next run can finish a killed one."""

import json
from dataclasses import asdict, replace
from pathlib import Path

from bakeproof.core.atomic import remove_drafts
from bakeproof.core.errors import BakeproofError
from bakeproof.core.rootfs import Root
from bakeproof.patch.transaction import transaction
from bakeproof.patch.writes import FileWrite, RecordUpdate, Writes, digest_at, on_host
from bakeproof.pyenv.distribution import Distribution
from bakeproof.pyenv.environment import PythonEnv

JOURNAL_FILE = "bakeproof-journal.json"


def journal_path(distribution: Distribution) -> str:
    return f"{distribution.metadata_dir}/{JOURNAL_FILE}"


def unfinished(python: PythonEnv) -> list[Distribution]:
    """The distributions that hold the journal of a killed run."""
    return [one for one in python.distributions if python.root.is_file(journal_path(one))]


def write_with_journal(root: Root, writes: Writes, home: Distribution | None) -> None:
    """The journal lies in the metadata of `home`. Without one, only a ledger is written."""
    journal = on_host(root, journal_path(home)) if home else None
    with transaction() as files:
        _remove_drafts(root, writes)
        if journal and writes.files:
            remove_drafts(journal.parent)
            files.write(journal, json.dumps(asdict(writes)).encode())
        writes.carry_out(root, files)
        if journal:
            files.remove(journal)


def finish_killed_run(root: Root, home: Distribution) -> None:
    writes = _read(root, home)
    # A file that is no longer what the run found is either done, or someone else's change.
    left = [write for write in writes.files if digest_at(root, write.path) == write.before]
    with transaction() as files:
        _remove_drafts(root, writes)
        replace(writes, files=left).carry_out(root, files)
        files.remove(on_host(root, journal_path(home)))


def _remove_drafts(root: Root, writes: Writes) -> None:
    folders = {on_host(root, write.path).parent for write in writes.files}
    folders |= {Path(root.host_destination(record.path)).parent for record in writes.records}
    for folder in folders:
        remove_drafts(folder)


def _read(root: Root, home: Distribution) -> Writes:
    try:
        document = json.loads(root.read_bytes(journal_path(home)) or b"")
        return Writes(
            document["new_folders"],
            [FileWrite(**fields) for fields in document["files"]],
            document["gone"],
            [RecordUpdate(**fields) for fields in document["records"]],
        )
    except (ValueError, KeyError, TypeError) as error:
        raise BakeproofError(
            f"{journal_path(home)} is damaged ({type(error).__name__}: {error})",
            fix=f"delete it, reinstall {home.name}, and apply the patches again",
        ) from error
