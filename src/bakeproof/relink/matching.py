"""Finds the files that a rule's glob names."""

import fnmatch
import posixpath
from collections.abc import Iterable, Iterator, Sequence

from bakeproof.core.atomic import is_draft
from bakeproof.core.rootfs import Root


def matching_files(root: Root, pattern: str, import_folders: Iterable[str]) -> list[str]:
    """Real paths, each once. A relative pattern is tried in each of `import_folders`."""
    parts = [part for part in pattern.split("/") if part]
    starts = ["/"] if pattern.startswith("/") else import_folders
    found = (root.resolve(path) for start in starts for path in _expand(root, start, parts))
    return sorted({path for path in found if path is not None and root.is_file(path)})


def _expand(root: Root, path: str, parts: Sequence[str]) -> Iterator[str]:
    if not parts:
        yield path
        return
    if not root.is_dir(path):
        return
    part, rest = parts[0], parts[1:]
    if part == "**":
        yield from _expand(root, path, rest or ["*"])
        for folder in _real_subfolders(root, path):
            yield from _expand(root, folder, parts)
    elif any(character in part for character in "*?["):
        for name in root.listdir(path):
            if fnmatch.fnmatchcase(name, part) and not is_draft(name):
                yield from _expand(root, posixpath.join(path, name), rest)
    else:
        yield from _expand(root, posixpath.join(path, part), rest)


def _real_subfolders(root: Root, folder: str) -> Iterator[str]:
    """Links are left out, as in a shell: following them could go round in a circle."""
    real = root.resolve(folder) or folder
    for name in root.listdir(real):
        path = posixpath.join(real, name)
        if root.is_dir(path) and root.resolve(path) == path:
            yield path
