"""Everything that one run changes on disk, as data. Carrying it out twice does no harm.

Paths are those inside the root, and each is confined to it at the moment of use.
"""

import hashlib
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from bakeproof.core.errors import BakeproofError
from bakeproof.core.rootfs import Root
from bakeproof.patch.bytecode import Bytecode
from bakeproof.patch.history import Step, history_bytes, history_path
from bakeproof.patch.hunks import decode, encode
from bakeproof.patch.package import Package
from bakeproof.patch.transaction import Transaction
from bakeproof.pyenv.record import updated_record


@dataclass(frozen=True)
class FileWrite:
    path: str
    before: str | None  # the hash of what was there
    content: str | None  # None removes it
    executable: bool | None = None


@dataclass(frozen=True)
class RecordUpdate:
    path: str
    listed: list[str]
    removed: list[str]


@dataclass
class Writes:
    new_folders: list[str] = field(default_factory=list)
    files: list[FileWrite] = field(default_factory=list)
    # Files whose folders go too, if nothing is left in them.
    gone: list[str] = field(default_factory=list)
    records: list[RecordUpdate] = field(default_factory=list)

    def add_file(
        self, root: Root, path: str, content: bytes | None, executable: bool | None = None
    ) -> None:
        if root.exists(path) and not root.is_file(path):
            raise BakeproofError(f"can't write {path}: it isn't a regular file")
        if content is not None:
            if executable is None and root.read_bytes(path) == content:
                return
            for folder in map(str, reversed(PurePosixPath(path).parents)):
                if not root.exists(folder) and folder not in self.new_folders:
                    self.new_folders.append(folder)
        text = None if content is None else decode(content)
        self.files.append(FileWrite(path, digest_at(root, path), text, executable))

    def add_package(self, package: Package, steps: Sequence[Step], bytecode: Bytecode) -> None:
        root, distribution = package.root, package.distribution
        if not root.is_dir(distribution.metadata_dir):
            raise BakeproofError(
                f"{distribution.metadata_dir} is not a folder, so the patches can't be recorded",
                fix=f"install {distribution.name} with pip",
            )
        history = root.destination(history_path(distribution))
        self.add_file(root, history, history_bytes(tuple(steps)))
        for path in bytecode.stale:
            self.add_file(root, path, None)
        for path, code in bytecode.fresh.items():
            self.add_file(root, path, code)
        for name, file in package.changes.items():
            if file is None:
                self.add_file(root, package.path(name), None)
            else:
                self.add_file(root, package.path(name), encode(file.text), file.executable)

        written, removed = [*bytecode.fresh], [*bytecode.stale]
        for name in sorted({*package.pending, *(e.name for step in steps for e in step.edits)}):
            (written if package.read(name) else removed).append(package.path(name))
        self.gone += removed
        if root.is_file(record := f"{distribution.metadata_dir}/RECORD"):
            # An editable install's RECORD doesn't list the checkout.
            listed = [history, *([] if distribution.editable else written)]
            self.records.append(RecordUpdate(record, listed, removed))

    def carry_out(self, root: Root, files: Transaction) -> None:
        for folder in self.new_folders:
            files.make_folder(on_host(root, folder))
        for write in self.files:
            if write.content is None:
                files.remove(on_host(root, write.path))
            else:
                files.write(on_host(root, write.path), encode(write.content), write.executable)
        for path in self.gone:
            # An empty folder would still import, as a namespace package.
            last = PurePosixPath(root.destination(posixpath.dirname(path)))
            for parent in (last, *last.parents)[:-1]:
                place = on_host(root, str(parent))
                if not files.remove_if_empty(place) and place.exists():
                    break
        root = Root(root.directory)  # as it is now
        for record in self.records:
            listed = [Path(path) for path in record.listed if _is_plain_file(root, path)]
            removed = map(Path, record.removed)
            rows = updated_record(Path(record.path), listed, removed, locate=root.host_destination)
            files.write(Path(root.host_destination(record.path)), rows)


def on_host(root: Root, path: str) -> Path:
    """The entry itself, which may be a link, in a folder that is surely inside the root."""
    folder, name = posixpath.split(posixpath.normpath(f"/{path}"))
    return Path(root.host_destination(folder), name)


def digest_at(root: Root, path: str) -> str | None:
    data = root.read_bytes(path)
    return None if data is None else hashlib.sha256(data).hexdigest()


def _is_plain_file(root: Root, path: str) -> bool:
    return root.is_file(path) and root.readlink(path) is None
