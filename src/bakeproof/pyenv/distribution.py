"""One installed distribution, read from its dist-info or egg-info."""

import json
import posixpath
import re
from functools import cached_property, lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from bakeproof.core.image_text import archive_members, read_bytes, read_text
from bakeproof.core.rootfs import Root
from bakeproof.pyenv.import_path import ImportPath
from bakeproof.pyenv.record import MAX_RECORD_BYTES, Record, RecordEntry, parse_record

_MAX_REQUIREMENT_LENGTH = 2000
_FOLDER_NAME = re.compile(r"(?P<name>.+?)(?:-(?P<version>\d[^-]*).*)?\.(?:dist-info|egg-info|egg)")


class EntryPoint(NamedTuple):
    group: str
    name: str
    module: str
    attribute: str  # dotted, and empty where the entry point is the module itself


class Distribution:
    """Reads lazily, and never raises over damaged metadata: it then knows less."""

    def __init__(self, root: Root, metadata_dir: str, import_path: ImportPath) -> None:
        self._root = root
        self._import_path = import_path
        self.metadata_dir = metadata_dir  # a plain file for the oldest kind of egg-info
        self.site = posixpath.dirname(metadata_dir)
        self._headers = parse_headers(
            self.read("METADATA") or self.read("PKG-INFO") or read_text(root, metadata_dir)
        )
        self.has_metadata = bool(self._header("name") and self._header("version"))
        folder = posixpath.basename(metadata_dir.removesuffix("/EGG-INFO"))
        named = _FOLDER_NAME.fullmatch(folder)
        self.name: str = canonicalize_name(
            self._header("name") or (named["name"] if named else folder)
        )
        self.version: str = self._header("version") or (named and named["version"]) or "0"

    def __repr__(self) -> str:
        return f"<Distribution {self.name} {self.version} in {self.site}>"

    def read(self, name: str) -> str:
        """The text of one of the metadata files, empty if there is none."""
        return read_text(self._root, f"{self.metadata_dir}/{name}")

    def _header(self, name: str) -> str:
        return next(iter(self._headers.get(name, ())), "")

    @cached_property
    def installer(self) -> str:
        return self.read("INSTALLER").strip().lower()

    @property
    def requires_python(self) -> str:
        return self._header("requires-python")

    @cached_property
    def requires(self) -> tuple[Requirement, ...]:
        """Every requirement that parses, whatever its marker."""
        lines = self._headers.get("requires-dist") or _egg_requirements(self.read("requires.txt"))
        return tuple(filter(None, map(_parse_requirement, lines)))

    @cached_property
    def extras(self) -> frozenset[str]:
        names = self._headers.get("provides-extra", [])
        sections = re.findall(r"^\[([^:\]\n]+)", self.read("requires.txt"), re.MULTILINE)
        return frozenset(map(canonicalize_name, names + sections))

    @cached_property
    def record(self) -> Record:
        """RECORD's rows with absolute paths. For an egg-info, its list of installed files."""
        base = self.site
        record = parse_record(
            read_bytes(self._root, f"{self.metadata_dir}/RECORD", MAX_RECORD_BYTES)
        )
        entries = record.entries
        if not entries and not record.damaged_lines:
            base = self.metadata_dir
            listed = self.read("installed-files.txt").splitlines()
            entries = tuple(RecordEntry(line, "", None) for line in listed if line)
        absolute = (RecordEntry(_absolute(base, e.path), e.digest, e.size) for e in entries)
        return Record(tuple(absolute), record.damaged_lines)

    def entry_for(self, path: str) -> RecordEntry:
        """Its RECORD's row for a file, which is blank if there is none."""
        return self._entries.get(path) or RecordEntry(path, "", None)

    @cached_property
    def _entries(self) -> dict[str, RecordEntry]:
        return {entry.path: entry for entry in self.record.entries}

    @cached_property
    def files(self) -> tuple[str, ...]:
        """What it installed, plus its modules if it is editable or kept no list."""
        files = [entry.path for entry in self.record.entries]
        if self.editable or not files:
            for path in self.module_paths:
                files += [path] if self._root.is_file(path) else self._root.walk_files(path)
        return tuple(dict.fromkeys(files))

    @cached_property
    def entry_points(self) -> tuple[EntryPoint, ...]:
        found, group = [], ""
        for line in map(str.strip, self.read("entry_points.txt").splitlines()):
            if line.startswith("["):
                group = line.strip("[] ")
            elif "=" in line and not line.startswith(("#", ";")):
                name, _, target = line.partition("=")
                module, _, attribute = target.partition("[")[0].partition(":")
                found.append(EntryPoint(group, name.strip(), module.strip(), attribute.strip()))
        return tuple(found)

    @cached_property
    def scripts(self) -> tuple[str, ...]:
        """The absolute paths of the programs that it put in the environment's bin folder."""
        inside = f"{self.site}/"
        return tuple(
            entry.path
            for entry in self.record.entries
            if posixpath.dirname(entry.path).endswith("/bin") and not entry.path.startswith(inside)
        )

    @cached_property
    def project_dir(self) -> str | None:
        """The checkout that an editable install points to."""
        try:
            origin = json.loads(self.read("direct_url.json") or "{}")
            if origin["dir_info"]["editable"]:
                return posixpath.normpath("/" + unquote(origin["url"]).split("/", 3)[3])
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            pass
        # `setup.py develop` leaves the egg-info in the checkout and links to it.
        added = self._import_path.added_folders.values()
        if self.metadata_dir.endswith(".egg-info") and any(self.site in one for one in added):
            return None if self.site.endswith("-packages") else self.site
        return None

    @property
    def editable(self) -> bool:
        return self.project_dir is not None

    @cached_property
    def pth_files(self) -> tuple[str, ...]:
        paths = (entry.path for entry in self.record.entries if entry.path.endswith(".pth"))
        return tuple(path for path in paths if posixpath.dirname(path) == self.site)

    @cached_property
    def _redirects(self) -> dict[str, str]:
        served = self._import_path.added_modules
        names = (name for pth in self.pth_files for name in served.get(pth, ()))
        return {name: self._import_path.redirects[name] for name in names}

    @cached_property
    def location(self) -> str:
        """The folder that holds its top-level packages: in the checkout, if it is editable."""
        if not self.editable:
            return self.site
        own_first = sorted(self._redirects, key=lambda name: canonicalize_name(name) != self.name)
        for name in own_first[:1]:
            return self._redirects[name].rsplit("/", name.count(".") + 1)[0] or "/"
        for pth in self.pth_files:
            for folder in self._import_path.added_folders.get(pth, ()):
                return folder
        return self.site

    @cached_property
    def top_level(self) -> tuple[str, ...]:
        """The names that it makes importable."""
        if self.record.entries and not self.editable:
            start = len(self.site) + 1
            paths = (entry.path for entry in self.record.entries)
            inside = (path[start:] for path in paths if path.startswith(f"{self.site}/"))
            names = {_top_name(path) for path in inside if path.endswith((".py", ".so"))}
        elif self._redirects:
            names = {name.partition(".")[0] for name in self._redirects}
        else:
            names = set(self.read("top_level.txt").split()) or self._guess_top_level()
        return tuple(sorted(name for name in names if name.isidentifier()))

    def _guess_top_level(self) -> set[str]:
        listed = self._root.listdir(self.location) or archive_members(self._root, self.location)
        names = set(map(_top_name, listed))
        own = {name for name in names if canonicalize_name(name) == self.name}
        if own or self.location in self._import_path.site_dirs:
            return own
        return {n for n in names if self._root.is_file(f"{self.location}/{n}/__init__.py")}

    @cached_property
    def module_paths(self) -> tuple[str, ...]:
        """The folders and files of its top-level modules."""
        if self._redirects:
            return tuple(self._redirects.values())
        namespaces = set(self.read("namespace_packages.txt").split())
        return tuple(
            f"{self.location}/{name}"
            for name in sorted(self._root.listdir(self.location))
            if _top_name(name) in self.top_level and name not in namespaces
            if "." not in name or name.endswith((".py", ".so"))
        )


def find_distributions(root: Root, import_path: ImportPath) -> list[Distribution]:
    """Every distribution's metadata on the search path, doubles included, in search order."""
    found = []
    for folder in import_path.folders:
        if folder.endswith(".egg"):
            found.append(Distribution(root, f"{folder}/EGG-INFO", import_path))
        for name in sorted(root.listdir(folder)):
            # pip renames what it is about to remove to "~ame".
            if name.endswith((".dist-info", ".egg-info")) and not name.startswith(("~", "-", ".")):
                found.append(Distribution(root, posixpath.join(folder, name), import_path))
    return found


def parse_headers(text: str) -> dict[str, list[str]]:
    """The fields of a METADATA file, by lower-case name. The description is never scanned."""
    fields: dict[str, list[list[str]]] = {}
    current: list[str] = []
    head = re.split(r"\n\r?\n", text, maxsplit=1)[0]
    for line in head.split("\n"):
        if line[:1] in (" ", "\t"):
            current.append(line.strip())
        elif ":" in line:
            name, _, value = line.partition(":")
            current = [value.strip()]
            fields.setdefault(name.lower(), []).append(current)
    return {name: [" ".join(v).strip() for v in values] for name, values in fields.items()}


def _egg_requirements(text: str) -> list[str]:
    """requires.txt puts extras and markers in section titles: `[extra:marker]`."""
    lines, suffix = [], ""
    for line in filter(None, map(str.strip, text.splitlines())):
        if line.startswith("["):
            extra, _, marker = line[1:-1].partition(":")
            conditions = [f"({marker})"] if marker else []
            if extra:
                conditions.append(f'extra == "{extra}"')
            suffix = f" ; {' and '.join(conditions)}" if conditions else ""
        else:
            lines.append(line + suffix)
    return lines


@lru_cache(maxsize=8192)
def _parse_requirement(line: str) -> Requirement | None:
    try:
        return Requirement(line) if len(line) <= _MAX_REQUIREMENT_LENGTH else None
    except (ValueError, SyntaxError, RecursionError):
        return None


def _absolute(base: str, path: str) -> str:
    if path[0] in "./" or "/." in path or "//" in path or path[-1] == "/":
        return posixpath.normpath(posixpath.join(base, path))
    return f"{base}/{path}"


def _top_name(relative_path: str) -> str:
    first, slash, _ = relative_path.partition("/")
    return first if slash or not first.endswith((".py", ".so")) else first.partition(".")[0]
