"""Works out `sys.path`, and what editable installs add to it, from the files that `site` reads."""

import ast
import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from bakeproof.core.image_text import read_text
from bakeproof.core.rootfs import Root
from bakeproof.pyenv.interpreter import PythonInstall
from bakeproof.pyenv.syntax import parse_quietly

_PATH_CALL = re.compile(r"""(addsitedir|path\.append|path\.insert)\((?:0, *)?r?(['"])(/.*?)\2\)""")
_EDITABLE_HOOK = re.compile(r"import[ \t]+(\w*editable\w*)")


@dataclass
class ImportPath:
    """Every path here exists and has its links resolved."""

    folders: list[str] = field(default_factory=list)
    site_dirs: list[str] = field(default_factory=list)
    # What import hooks serve: module name -> its package folder or its file.
    redirects: dict[str, str] = field(default_factory=dict)
    # .pth file -> the folders that it makes importable, and the modules that its hook serves.
    added_folders: dict[str, list[str]] = field(default_factory=dict)
    added_modules: dict[str, list[str]] = field(default_factory=dict)
    # .pth file -> what it points to that isn't there.
    dangling: dict[str, list[str]] = field(default_factory=dict)
    # .pth files that run code whose effect on imports is unknown.
    opaque_hooks: list[str] = field(default_factory=list)


def read_import_path(root: Root, env: Mapping[str, str], install: PythonInstall) -> ImportPath:
    reader = _Reader(root)
    for folder in env.get("PYTHONPATH", "").split(":"):
        if folder.startswith("/"):
            reader.add(folder)
    reader.add(install.stdlib)
    reader.add(f"{install.stdlib}/lib-dynload")
    for folder in install.site_dirs:
        reader.add_site(folder)
    return reader.result


class _Reader:
    def __init__(self, root: Root) -> None:
        self.root = root
        self.result = ImportPath()

    def add(self, folder: str, first: bool = False) -> str | None:
        real = self.root.resolve(folder)
        folders = self.result.folders
        if real and first:
            folders[:] = [real, *(other for other in folders if other != real)]
        elif real and real not in folders:
            folders.append(real)
        return real

    def add_site(self, folder: str) -> None:
        site = self.add(folder)
        if site is None or site in self.result.site_dirs:
            return
        self.result.site_dirs.append(site)
        for name in sorted(self.root.listdir(site)):
            if name.endswith(".pth") and not name.startswith("."):
                self._read_pth(site, f"{site}/{name}")

    def _read_pth(self, site: str, pth: str) -> None:
        for line in read_text(self.root, pth).splitlines():
            if line.startswith(("import ", "import\t")):
                self._read_code_line(site, pth, line)
            elif line.strip() and not line.startswith("#"):
                folder = posixpath.normpath(posixpath.join(site, line.rstrip()))
                self._note_folder(pth, folder, self.add(folder))

    def _note_folder(self, pth: str, folder: str, real: str | None) -> None:
        notes = self.result.added_folders if real else self.result.dangling
        notes.setdefault(pth, []).append(real or folder)

    def _read_code_line(self, site: str, pth: str, line: str) -> None:
        calls = _PATH_CALL.findall(line)
        for function, _, folder in calls:
            self._note_folder(pth, folder, self.add(folder, first=function == "path.insert"))
            if function == "addsitedir":
                self.add_site(folder)
        hook = _EDITABLE_HOOK.match(line)
        served = _served_modules(read_text(self.root, f"{site}/{hook[1]}.py")) if hook else {}
        for module, target in served.items():
            target = posixpath.join(site, target).removesuffix("/__init__.py")
            if real := self.root.resolve(target) or self.root.resolve(f"{target}.py"):
                self.result.redirects.setdefault(module, real)
                self.result.added_modules.setdefault(pth, []).append(module)
            else:
                self.result.dangling.setdefault(pth, []).append(target)
        if not calls and not served:
            self.result.opaque_hooks.append(pth)


def _served_modules(source: str) -> dict[str, str]:
    """The table in an editable install's hook: setuptools', editables' or scikit-build-core's."""
    tree = parse_quietly(source)
    pairs: list[tuple[ast.expr | None, ast.expr]] = []
    for statement in tree.body if tree else ():
        value = getattr(statement, "value", None)
        if isinstance(statement, ast.Assign | ast.AnnAssign) and isinstance(value, ast.Dict):
            target = statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
            if isinstance(target, ast.Name) and target.id == "MAPPING":
                pairs += zip(value.keys, value.values, strict=True)
        elif isinstance(value, ast.Call):
            if getattr(value.func, "attr", "") == "map_module" and len(value.args) == 2:
                pairs.append((value.args[0], value.args[1]))
            elif getattr(value.func, "id", "") == "install":
                for table in value.args[:2]:
                    if isinstance(table, ast.Dict):
                        pairs += zip(table.keys, table.values, strict=True)
    return {
        key.value: path.value
        for key, path in pairs
        if isinstance(key, ast.Constant) and isinstance(path, ast.Constant)
        if isinstance(key.value, str) and isinstance(path.value, str) and "\0" not in path.value
    }
