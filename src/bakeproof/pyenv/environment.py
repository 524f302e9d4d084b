"""A Python environment inside an image, read from its files. No code from the image runs."""

import posixpath
from collections.abc import Iterable, Mapping
from functools import cached_property

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from bakeproof.core.rootfs import Root
from bakeproof.pyenv.distribution import Distribution, find_distributions
from bakeproof.pyenv.import_path import read_import_path
from bakeproof.pyenv.interpreter import PythonInstall, find_python
from bakeproof.pyenv.module_finder import ModuleFinder
from bakeproof.pyenv.requirements import Closure, follow


class PythonEnv:
    """All paths are absolute inside the image, and the search path has its links resolved."""

    def __init__(self, root: Root, env: Mapping[str, str], install: PythonInstall) -> None:
        self.root = root
        self.install = install
        self.executable = install.executable
        self.version = install.version
        self.import_path = read_import_path(root, env, install)
        self.search_path = tuple(self.import_path.folders)
        self.modules = ModuleFinder(root, install, self.import_path)
        self._closures: dict[tuple[str, ...], Closure] = {}

    @classmethod
    def discover(
        cls, root: Root, env: Mapping[str, str], executable: str | None = None
    ) -> "PythonEnv | None":
        """The environment of `executable`, or of the first Python 3 on the image's PATH."""
        install = find_python(root, env, executable)
        return None if install is None else cls(root, env, install)

    @cached_property
    def copies(self) -> dict[str, list[Distribution]]:
        """Every metadata folder for each name, in search order."""
        copies: dict[str, list[Distribution]] = {}
        for found in find_distributions(self.root, self.import_path):
            copies.setdefault(found.name, []).append(found)
        for same_name in copies.values():
            same_name.sort(key=lambda copy: not copy.has_metadata)
        return copies

    @cached_property
    def distributions(self) -> tuple[Distribution, ...]:
        """One for each name: the copy that comes first on the search path."""
        return tuple(same_name[0] for same_name in self.copies.values())

    def distribution(self, name: str) -> Distribution | None:
        same_name = self.copies.get(canonicalize_name(name))
        return same_name[0] if same_name else None

    def find_module(self, dotted: str) -> str | None:
        """The file that importing `dotted` loads. For a namespace package, its first folder."""
        module = self.modules.locate(dotted)
        return None if module is None else module.file or next(iter(module.folders), None)

    def owner(self, path: str) -> Distribution | None:
        return next(iter(self.owners(path)), None)

    def owners(self, path: str) -> list[Distribution]:
        """Every distribution that lists the file, or else the one whose package holds it."""
        for spelling in (path, self.root.resolve(path) or path):
            if spelling in self._listed_by:
                return self._listed_by[spelling]
            while len(spelling) > 1 and self._unlisted_packages:
                if spelling in self._unlisted_packages:
                    return [self._unlisted_packages[spelling]]
                spelling = posixpath.dirname(spelling).replace("//", "/")
        return []

    def required(self, requirements: Iterable[Requirement | str]) -> Closure:
        """The installed distributions that `requirements` need, and every demand on the way."""
        key = tuple(map(str, requirements))
        if key not in self._closures:
            self._closures[key] = follow(key, self.distribution, self.marker_environments)
        return self._closures[key]

    @cached_property
    def marker_environments(self) -> tuple[dict[str, str], ...]:
        """The image's marker values: two sets, the extremes, if the micro version is unknown."""
        short = "{}.{}".format(*self.version)
        return tuple(
            {
                "implementation_name": "cpython",
                "implementation_version": f"{short}.{micro}",
                "os_name": "posix",
                "platform_machine": self.install.machine,
                "platform_python_implementation": "CPython",
                "platform_release": "0",  # the kernel is the host's, and not yet known
                "platform_system": "Linux",
                "platform_version": "",
                "python_full_version": f"{short}.{micro}",
                "python_version": short,
                "sys_platform": "linux",
            }
            for micro in self.version[2:] or (0, 99)
        )

    @cached_property
    def _listed_by(self) -> dict[str, list[Distribution]]:
        listed_by: dict[str, list[Distribution]] = {}
        for same_name in self.copies.values():
            for copy in same_name:
                alone = [copy]  # shared by all of its files, to save memory
                for entry in copy.record.entries:
                    earlier = listed_by.setdefault(entry.path, alone)
                    if copy not in earlier:
                        listed_by[entry.path] = [*earlier, copy]
        return listed_by

    @cached_property
    def _unlisted_packages(self) -> dict[str, Distribution]:
        unlisted = (d for d in self.distributions if d.editable or not d.record.entries)
        return {path: found for found in unlisted for path in found.module_paths}
