"""A file system seen from inside: the running one, or an image unpacked into a folder."""

import errno
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

# As in Linux: a longer chain of links counts as a loop.
MAX_LINKS = 40
# The kernel's views belong to no image.
KERNEL_FOLDERS = ("/proc", "/sys", "/dev")

_FILE, _FOLDER, _LINK, _SPECIAL = range(4)


def _kind(entry: "os.DirEntry[str]") -> int:
    if entry.is_file(follow_symlinks=False):
        return _FILE
    if entry.is_dir(follow_symlinks=False):
        return _FOLDER
    return _LINK if entry.is_symlink() else _SPECIAL


class Root:
    """Answers questions about absolute paths as a process rooted in `directory` would see them.

    No link leads out of `directory`. Each folder is listed once, so make a new Root after changing
    files. `skipped` names folders that `walk_files` stays out of, such as a mounted tool.
    """

    def __init__(self, directory: Path | str, skipped: Iterable[str] = ()) -> None:
        self.directory = Path(os.path.realpath(directory))
        self.skipped = frozenset((*KERNEL_FOLDERS, *skipped))
        self._prefix = str(self.directory).rstrip("/")
        # Both caches spell the top folder "", so that f"{folder}/{name}" is always right.
        self._listings: dict[str, dict[str, int] | None] = {}
        self._folders: dict[str, str | None] = {"": ""}

    def __repr__(self) -> str:
        return f"Root({str(self.directory)!r})"

    @property
    def is_live(self) -> bool:
        """Whether this is the system that we run in."""
        return not self._prefix

    def resolve(self, path: str) -> str | None:
        """`path` with every link followed, or None if nothing is there."""
        found = self._find(path)
        return None if found is None else found[0] or "/"

    def host_path(self, path: str) -> str | None:
        """Where this process can open `path`. It may be a pipe or a device: ask `is_file` first."""
        found = self._find(path)
        return None if found is None else self._prefix + found[0] or "/"

    def destination(self, path: str) -> str:
        """Like `resolve`, for a path that is yet to be made: a dangling link is followed too."""
        found = self._find(path) or self._follow("", path, to_be_made=True)
        if found is None:
            raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), path)
        return found[0] or "/"

    def host_destination(self, path: str) -> str:
        """Where this process can make or replace `path`. No part of it is a link."""
        return self._prefix + self.destination(path)

    def exists(self, path: str) -> bool:
        return self._find(path) is not None

    def is_file(self, path: str) -> bool:
        found = self._find(path)
        return found is not None and found[1] == _FILE

    def is_dir(self, path: str) -> bool:
        found = self._find(path)
        return found is not None and found[1] == _FOLDER

    def readlink(self, path: str) -> str | None:
        """The text of the link at `path`, even a dangling one. None if it isn't a link."""
        parent, _, name = path.rpartition("/")
        folder = self._folder(parent)
        if folder is None or self._entry(folder, name) != _LINK:
            return None
        return self._link_text(folder, name)

    def listdir(self, path: str) -> list[str]:
        """The sorted names in a folder; none if it is absent or unreadable."""
        folder = self._folder(path.rstrip("/"))
        return [] if folder is None else sorted(self._listing(folder) or ())

    def read_bytes(self, path: str, limit: int = -1) -> bytes | None:
        """At most `limit` bytes of a regular file, or None if it is absent or unreadable."""
        found = self._find(path)
        if found is None or found[1] != _FILE:
            return None
        try:
            with open(self._prefix + found[0], "rb") as file:
                # read(limit) would allocate the whole limit for every small file.
                size = os.fstat(file.fileno()).st_size
                return file.read(-1 if 0 < size < limit else limit)
        except OSError:
            return None

    def stat(self, path: str) -> os.stat_result | None:
        host_path = self.host_path(path)
        try:
            return None if host_path is None else os.lstat(host_path)
        except OSError:
            return None

    def walk_files(self, path: str = "/") -> Iterator[str]:
        """The resolved path of each regular file under a folder, in a fixed order; no links."""
        top = self._folder(path.rstrip("/"))
        pending = [] if top is None else [top]
        while pending:
            folder = pending.pop()
            for name, kind in sorted((self._listing(folder) or {}).items()):
                if kind == _FILE:
                    yield f"{folder}/{name}"
                elif kind == _FOLDER and f"{folder}/{name}" not in self.skipped:
                    pending.append(f"{folder}/{name}")

    def _find(self, path: str) -> tuple[str, int] | None:
        parent, _, name = path.rpartition("/")
        folder = self._folder(parent)
        if folder is None:
            return None
        kind = self._entry(folder, name)
        if kind is not None and kind != _LINK:
            return f"{folder}/{name}", kind
        return self._follow(folder, name)

    def _folder(self, path: str) -> str | None:
        if path not in self._folders:
            found = self._follow("", path)
            self._folders[path] = found[0] if found and found[1] == _FOLDER else None
        return self._folders[path]

    def _follow(self, start: str, path: str, to_be_made: bool = False) -> tuple[str, int] | None:
        current, kind, links = start, _FOLDER, 0
        pending = path.split("/")[::-1]
        while pending:
            name = pending.pop()
            if kind != _FOLDER and not to_be_made:
                return None
            if name == "..":
                current = current.rpartition("/")[0]
            elif name not in ("", "."):
                entry = self._entry(current, name)
                if entry is None:
                    if not to_be_made:
                        return None
                    entry = _FOLDER
                if entry != _LINK:
                    current, kind = f"{current}/{name}", entry
                    continue
                links += 1
                target = self._link_text(current, name)
                if not target or links > MAX_LINKS:
                    return None
                if target.startswith("/"):
                    current = ""
                pending.extend(reversed(target.split("/")))
        return current, kind

    def _link_text(self, folder: str, name: str) -> str | None:
        try:
            return os.readlink(f"{self._prefix}{folder}/{name}")
        except OSError:
            return None

    def _entry(self, folder: str, name: str) -> int | None:
        listing = self._listing(folder)
        if listing is not None:
            return listing.get(name)
        # A folder that can be entered but not listed.
        path = f"{self._prefix}{folder}/{name}"
        if name in ("", ".", "..") or not os.path.lexists(path):
            return None
        if os.path.islink(path):
            return _LINK
        return _FILE if os.path.isfile(path) else _FOLDER if os.path.isdir(path) else _SPECIAL

    def _listing(self, folder: str) -> dict[str, int] | None:
        if folder not in self._listings:
            try:
                with os.scandir(f"{self._prefix}{folder}/") as entries:
                    self._listings[folder] = {entry.name: _kind(entry) for entry in entries}
            except OSError as error:
                self._listings[folder] = None if error.errno == errno.EACCES else {}
        return self._listings[folder]
