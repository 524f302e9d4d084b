"""Changes files all together or not at all."""

import contextlib
import os
import signal
import stat
from collections.abc import Callable, Iterator
from pathlib import Path

from bakeproof.core.atomic import copy_owner, write_file
from bakeproof.core.errors import BakeproofError

_INTERRUPTS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}


class Transaction:
    """Files are replaced and never written into: images and installers' caches hard-link them.

    A link is replaced or removed, and never followed.
    """

    def __init__(self) -> None:
        self._rollback: list[Callable[[], object]] = []
        self._times = _source_date()

    def write(self, path: Path, content: bytes, executable: bool | None = None) -> None:
        """Give `path` this content. It keeps its owner and mode, or takes after its folder."""
        if path.is_symlink():
            self.remove(path)
        exists = path.exists()
        model = (path if exists else path.parent).stat()
        mode = stat.S_IMODE(model.st_mode) & (0o7777 if exists else 0o664)
        if executable is not None and executable != bool(mode & stat.S_IXUSR):
            mode = mode | (mode & 0o444) >> 2 if executable else mode & ~0o111
        if exists and mode == stat.S_IMODE(model.st_mode) and path.read_bytes() == content:
            return
        restore = self._restorer(path) if exists else path.unlink
        write_file(path, content, mode=mode, owner=model, times=self._times)
        self._rollback.append(restore)

    def remove(self, path: Path) -> None:
        if os.path.lexists(path):
            restore = self._restorer(path)
            path.unlink()
            self._rollback.append(restore)

    def make_folder(self, folder: Path) -> None:
        """One that takes after its parent. A killed run may have made it, but not its mode."""
        if folder.is_symlink():
            return
        is_new = not folder.exists()
        _make_folder_like(folder, folder.parent.stat())
        if is_new:
            self._rollback.append(folder.rmdir)

    def remove_if_empty(self, folder: Path) -> bool:
        if folder.is_symlink() or not folder.is_dir() or any(folder.iterdir()):
            return False
        status = folder.stat()
        folder.rmdir()
        self._rollback.append(lambda: _make_folder_like(folder, status))
        return True

    def roll_back(self) -> None:
        while self._rollback:
            self._rollback.pop()()

    def _restorer(self, path: Path) -> Callable[[], None]:
        if path.is_symlink():
            target = os.readlink(path)
            return lambda: path.symlink_to(target)
        content, status = path.read_bytes(), path.stat()
        times = (status.st_atime_ns, status.st_mtime_ns)
        mode = stat.S_IMODE(status.st_mode)
        return lambda: write_file(path, content, mode=mode, owner=status, times=times)


@contextlib.contextmanager
def transaction() -> Iterator[Transaction]:
    """Roll back on any failure. An interrupt waits until the files are consistent again."""
    files = Transaction()
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, _INTERRUPTS)
    try:
        yield files
    except BaseException as error:
        files.roll_back()
        if isinstance(error, OSError):
            raise BakeproofError(
                f"can't write {error.filename or 'a file'}: {error.strerror}; nothing was changed",
                fix="run as the user who owns the environment"
                if isinstance(error, PermissionError)
                else None,
            ) from error
        raise
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)


def _source_date() -> tuple[int, int] | None:
    value = os.environ.get("SOURCE_DATE_EPOCH", "")
    if not value:
        return None
    if not (value.isascii() and value.isdigit() and len(value) < 12):
        raise BakeproofError(f"SOURCE_DATE_EPOCH is {value!r}, not a number of seconds")
    return (int(value) * 10**9,) * 2


def _make_folder_like(folder: Path, model: os.stat_result) -> None:
    folder.mkdir(exist_ok=True)
    folder.chmod(stat.S_IMODE(model.st_mode))
    copy_owner(folder, model)
