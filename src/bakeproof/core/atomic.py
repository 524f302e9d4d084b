"""Replaces files in one step, so that a reader or a failure never leaves one half written.

A file is renamed over and never written into. So its other hard links, such as an installer's
cache, and the processes that have it mapped keep the old content.
"""

import contextlib
import os
import re
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path

_DRAFT = re.compile(r"\.bakeproof-[0-9a-f]{16}")


@contextlib.contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """An unused name beside `path`, to fill and rename over it. What is left there is removed."""
    draft = path.with_name(f".bakeproof-{os.urandom(8).hex()}")
    try:
        yield draft
    finally:
        if os.path.lexists(draft):
            draft.unlink()


def is_draft(name: str) -> bool:
    return _DRAFT.fullmatch(name) is not None


def remove_drafts(folder: Path) -> None:
    """Clear away what a killed run left. No other run may be writing in `folder`."""
    if folder.is_dir():
        for name in filter(is_draft, os.listdir(folder)):
            (folder / name).unlink()


def write_file(
    path: Path,
    content: str | bytes,
    *,
    mode: int | None = None,
    owner: os.stat_result | None = None,
    times: tuple[int, int] | None = None,
) -> None:
    """An existing file keeps its mode and owner, unless they are given. `times` are in ns."""
    with draft_of(path) as draft, _errors_naming(path):
        _fill(draft, path, content, mode, owner)
        if times:
            os.utime(draft, ns=times)
        draft.replace(path)


def write_files(contents: Mapping[Path, str | bytes]) -> None:
    """Make their folders, and replace the files only once all have been written in full."""
    with contextlib.ExitStack() as stack:
        drafts = {path: stack.enter_context(draft_of(path)) for path in contents}
        for path, draft in drafts.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with _errors_naming(path):
                _fill(draft, path, contents[path])
        for path, draft in drafts.items():
            with _errors_naming(path):
                draft.replace(path)


def copy_owner(path: Path, model: os.stat_result) -> None:
    """Only root may give a file away."""
    if os.geteuid() == 0:
        os.chown(path, model.st_uid, model.st_gid)


def _fill(
    draft: Path,
    path: Path,
    content: str | bytes,
    mode: int | None = None,
    owner: os.stat_result | None = None,
) -> None:
    if path.is_file():
        existing = path.stat()
        owner = owner or existing
        if mode is None:
            mode = stat.S_IMODE(existing.st_mode)
    # Private until it has its own mode. With none, the umask decides.
    draft.touch(0o666 if mode is None else 0o600, exist_ok=False)
    draft.write_bytes(content.encode() if isinstance(content, str) else content)
    if owner:
        copy_owner(draft, owner)  # First, because it clears set-user-ID bits.
    if mode is not None:
        draft.chmod(mode)


@contextlib.contextmanager
def _errors_naming(path: Path) -> Iterator[None]:
    """The draft's name would mean nothing to a user."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
