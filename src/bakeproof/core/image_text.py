"""Forgiving reads of an image's files, for metadata that may be absent, unreadable or zipped."""

import zipfile
import zlib

from bakeproof.core.rootfs import Root

MAX_TEXT_BYTES = 8 << 20
# zipfile reports a damaged, encrypted or unsupported archive in many ways.
_ARCHIVE_ERRORS = (
    OSError,
    EOFError,
    KeyError,
    RuntimeError,
    ValueError,
    zipfile.BadZipFile,
    zlib.error,
)


def read_bytes(root: Root, path: str, limit: int = MAX_TEXT_BYTES) -> bytes:
    """The first `limit` bytes of a regular file or of a zipped egg's member, or else nothing."""
    try:
        if root.is_file(path):
            return root.read_bytes(path, limit) or b""
        archive, egg, member = path.partition(".egg/")
        if egg and root.is_file(f"{archive}.egg"):
            host = root.host_path(f"{archive}.egg") or ""
            with zipfile.ZipFile(host) as zipped, zipped.open(member) as entry:
                return entry.read(limit)
    except _ARCHIVE_ERRORS:
        pass
    return b""


def read_text(root: Root, path: str, limit: int = MAX_TEXT_BYTES) -> str:
    return read_bytes(root, path, limit).decode("utf-8-sig", "replace").replace("\0", "\ufffd")


def archive_members(root: Root, path: str) -> list[str]:
    """The names in a zip file on the search path."""
    try:
        if root.is_file(path):
            with zipfile.ZipFile(root.host_path(path) or "") as zipped:
                return zipped.namelist()
    except _ARCHIVE_ERRORS:
        pass
    return []
