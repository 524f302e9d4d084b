"""Every module that serving can lead to, by any import statement, whether or not it ever runs."""

import posixpath
import re
from collections.abc import Iterable, Iterator

from bakeproof.check.image.subject import Subject
from bakeproof.check.rules.calls.source import MAX_SOURCE_BYTES
from bakeproof.check.rules.features.plugins import extensions_of_vllm
from bakeproof.check.rules.required_packages import Required
from bakeproof.core.image_text import read_bytes
from bakeproof.pyenv.environment import PythonEnv
from bakeproof.pyenv.import_statements import find_imports
from bakeproof.pyenv.module_names import module_name

# A plain .so may be a library that something opens by its path.
_MODULE_SUFFIX = re.compile(r"\.(py|(cpython-[\w-]+|abi3t?)\.so)$")
_IMPORTS_BY_NAME = re.compile(r"\b(import_module|__import__|spec_from_file_location)\(")
_DOTTED = re.compile(r"[A-Za-z_][\w.]*")
# Registries and lazy loaders name modules in strings.
_QUOTED = re.compile(r"""["']([A-Za-z_]\w*(?:\.\w+)+)[:"']""")


class Reach:
    """It starts from the contract, the entry points, all of vLLM and its plugins, and `loaded`."""

    def __init__(self, subject: Subject, python: PythonEnv, loaded: Iterable[str]) -> None:
        self._python = python
        self._files: set[str] = set()
        self._seen: set[str] = set()
        tops = (top for one in extensions_of_vllm(python) for top in one.module_paths)
        self._whole = {file for top in tops for file in self._sources_under(top)}
        files = (*self._whole, *loaded, *subject.contract.files)
        self._follow(filter(None, (module_name(python, file) for file in files)))
        self._follow(_named_modules(subject, python))

    def misses(self, file: str) -> bool:
        """Whether it is a module that nothing leads to. Of any other file, imports tell nothing."""
        name = module_name(self._python, file) if _MODULE_SUFFIX.search(file) else None
        if name is None or file in self._files:
            return False
        parent = self._python.find_module(name.rpartition(".")[0]) if "." in name else None
        return not (parent in self._files and _IMPORTS_BY_NAME.search(self._text(parent or "")))

    def misses_program(self, file: str) -> bool:
        """Whether it lies inside a package, and no source that is reached spells its name."""
        if not file.startswith(tuple(f"{folder}/" for folder in self._python.search_path)):
            return False
        name = posixpath.basename(file)
        word = re.compile(rf"""["'/ ]{re.escape(name)}["' ]""")
        texts = (self._text(one) for one in self._files if one.endswith(".py"))
        return not any(name in text and word.search(text) for text in texts)

    def _sources_under(self, top: str) -> Iterator[str]:
        root = self._python.root
        return (file for file in (top, *root.walk_files(top)) if file.endswith((".py", ".so")))

    def _follow(self, starts: Iterable[str]) -> None:
        pending = list(set(starts) - self._seen)
        self._seen.update(pending)
        while pending:
            name = pending.pop()
            module = self._python.modules.locate(name)
            found = {name.rpartition(".")[0]} - {""}
            if module and module.file:
                self._files.add(module.file)
                package = name if module.folders else name.rpartition(".")[0]
                found.update(self._imports(module.file, package))
            pending += found - self._seen
            self._seen |= found

    def _imports(self, file: str, package: str) -> Iterator[str]:
        if not file.endswith(".py"):
            return
        text = self._text(file)
        yield from _imported(text, package)
        if file in self._whole:
            yield from _QUOTED.findall(text)

    def _text(self, file: str) -> str:
        return "\n" + read_bytes(self._python.root, file, MAX_SOURCE_BYTES).decode("latin-1")


def _imported(text: str, package: str) -> Iterator[str]:
    for statement in find_imports(text, package, raw=True):
        prefix = f"{statement.from_module}." if statement.from_module else ""
        yield from (prefix + imported.name for imported in statement.names)


def _named_modules(subject: Subject, python: PythonEnv) -> Iterator[str]:
    required = Required(subject, python)
    yield from required.modules
    for found in filter(None, map(python.distribution, required.named)):
        yield from found.top_level
        yield from (point.module for point in found.entry_points)
    for _, words in subject.required_commands:
        # Any word may be a module, as after `python -c`, or a script.
        yield from _DOTTED.findall(" ".join(words))
        for script in filter(None, (subject.which(words[0]), *map(subject.absolute, words[1:]))):
            text = read_bytes(subject.root, script, MAX_SOURCE_BYTES).decode("latin-1")
            yield from _imported(f"\n{text}", "")
