"""Which of a package's modules use a native file. Only asked about files that fail to load."""

import ast
import posixpath
import re
from functools import lru_cache

from bakeproof.check.rules.native.import_scan import opens_libraries
from bakeproof.check.rules.native.owners import Owners, files_of
from bakeproof.core.image_text import read_bytes
from bakeproof.pyenv.environment import PythonEnv
from bakeproof.pyenv.syntax import parse_quietly


class PackageSource:
    def __init__(self, python: PythonEnv, owners: Owners) -> None:
        self._owners = owners
        self._python = python
        self._sources = lru_cache(maxsize=2)(self._read)

    def importers(self, path: str) -> list[str]:
        """The files in its own distribution with an import that may mean this extension."""
        stem = re.escape(posixpath.basename(path).partition(".")[0])
        pattern = rf"(?:from|import)\b[^\n(]*(?:\([^()]*)?\b{stem}\b|[\"'][\w.]*\b{stem}[\"']"
        mentions = self._mentions(path, posixpath.basename(path).partition(".")[0])
        return [file for file, source in mentions.items() if re.search(pattern, source)]

    def openers(self, path: str) -> list[str]:
        """The files in its own distribution that name this library and call ctypes or the like."""
        mentions = self._mentions(path, posixpath.basename(path))
        return [file for file, source in mentions.items() if opens_libraries(source)]

    def names_file(self, path: str) -> bool:
        """Whether a string in its own distribution's source ends with the file's name."""
        name = posixpath.basename(path)
        pattern = re.compile(rf"""["'/]{re.escape(name)}["']""")
        return any(map(pattern.search, self._mentions(path, name).values()))

    def is_imported_only_under_guards(self, path: str) -> bool:
        """Whether its package imports it, and each time under a `try` or a condition."""
        stem = posixpath.basename(path).partition(".")[0]
        guards = [
            g for source in self._mentions(path, stem).values() for g in _guards(source, stem)
        ]
        return bool(guards) and all(guards)

    def _mentions(self, path: str, word: str) -> dict[str, str]:
        owner = self._owners.of(path)
        sources = self._sources(owner.name if owner else None, "" if owner else self._top(path))
        encoded = word.encode("utf-8", "surrogateescape")
        return {
            f: data.decode("utf-8", "replace") for f, data in sources.items() if encoded in data
        }

    def _top(self, path: str) -> str:
        """The top-level package that holds a file which no distribution lists."""
        homes = [home for home in self._python.search_path if path.startswith(f"{home}/")]
        home = max(homes, key=len, default="")
        return f"{home}/{path[len(home) + 1 :].partition('/')[0]}" if home else path

    def _read(self, distribution: str | None, folder: str) -> dict[str, bytes]:
        root = self._python.root
        owner = self._python.distribution(distribution) if distribution else None
        files = files_of(owner) if owner else root.walk_files(folder)
        return {file: read_bytes(root, file, 2 << 20) for file in files if file.endswith(".py")}


def _guards(source: str, stem: str) -> list[bool]:
    """For each import of a module called `stem`, whether it is guarded."""
    tree = parse_quietly(source)
    pending: list[tuple[ast.AST, bool]] = [(tree, False)] if tree else []
    guards = []
    while pending:
        node, guarded = pending.pop()
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            names = [getattr(node, "module", None) or "", *(alias.name for alias in node.names)]
            if any(name.rpartition(".")[2] == stem for name in names):
                guards.append(guarded)
        elif not isinstance(node, ast.expr):
            guarded = guarded or isinstance(node, (ast.Try, ast.If))
            pending += [(child, guarded) for child in ast.iter_child_nodes(node)]
    return guards
