"""Folders of tests and documents, which images leave out. A few packages import theirs."""

import posixpath
from collections.abc import Iterator
from functools import cached_property

from bakeproof.check.rules.calls.source import MAX_SOURCE_BYTES, Source
from bakeproof.core.image_text import read_bytes
from bakeproof.pyenv.distribution import Distribution
from bakeproof.pyenv.environment import PythonEnv
from bakeproof.pyenv.import_statements import find_imports

_USUAL_NAMES = ("test", "tests", "doc", "docs", "example", "examples", "benchmarks")
# What only pytest or a build runs.
_TOOLING = ("conftest.py", "setup.py", "test_")


class SpareFolders:
    def __init__(self, python: PythonEnv, found: Distribution, required: list[str]) -> None:
        self._root = python.root
        self._found = found
        self._required = required

    def hold(self, path: str) -> bool:
        """Whether the file is in such a folder, and nothing imports that folder."""
        packages = _usual_spares(self._folders(path))
        return bool(packages) and not packages <= self._imported

    def _folders(self, path: str) -> list[str]:
        return path[len(self._found.site) + 1 :].split("/")[:-1]

    @cached_property
    def _imported(self) -> set[str]:
        """Those that the contract, an entry point or the rest of the distribution imports."""
        modules = [*self._required, *(entry.module for entry in self._found.entry_points)]
        for path in self._found.files:
            is_source = path.endswith(".py") and path.startswith(f"{self._found.site}/")
            is_tooling = posixpath.basename(path).startswith(_TOOLING)
            if is_source and not is_tooling and not _usual_spares(self._folders(path)):
                modules += self._always_imported_by(path)
        return {package for module in modules for package in _usual_spares(module.split("."))}

    def _always_imported_by(self, path: str) -> Iterator[str]:
        source = Source(read_bytes(self._root, path, MAX_SOURCE_BYTES))
        for statement in find_imports(source.text, ".".join(self._folders(path))):
            if statement.top_level:
                for name, _ in statement.names:
                    yield f"{statement.from_module}.{name}".lstrip(".")


def _usual_spares(parts: list[str]) -> set[str]:
    """The packages on the way to a module that have one of the usual names."""
    return {".".join(parts[: at + 1]) for at, part in enumerate(parts) if part in _USUAL_NAMES}
