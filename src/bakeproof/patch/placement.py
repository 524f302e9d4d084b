"""Finds the installed file that a diff means, or says why it has none."""

import posixpath
import re
from dataclasses import replace

from bakeproof.core.errors import BakeproofError
from bakeproof.patch.diff import FileDiff
from bakeproof.patch.package import Package
from bakeproof.patch.series import Patch

# What a project's repository holds beside its package, and a wheel leaves out.
_TESTS_AND_DOCS = frozenset({"test", "tests", "doc", "docs"})
_UNSHIPPED_FOLDERS = _TESTS_AND_DOCS | {
    *("benchmark", "benchmarks", "ci", "docker", "example", "examples"),
    *("requirements", "scripts", "tools"),
}
_DOCUMENT = re.compile(r".*\.(md|rst)")
_PROJECT_FILE = re.compile(
    r"\..*|[A-Z][^.]*|Dockerfile.*|(setup|conftest|noxfile)\.py"
    r"|.*\.(md|rst|txt|toml|cfg|ini|in|ya?ml|lock|sh)"
)
_COMPILED = re.compile(
    r".*\.(c|cc|cpp|cxx|h|hh|hpp|inl|cu|cuh|hip|rs|pyx|pxd|cmake)|(.*/)?CMakeLists\.txt|csrc/.*"
)
_SITE_FOLDERS = ("site-packages", "dist-packages")


def is_compiled_source(name: str) -> bool:
    return bool(_COMPILED.fullmatch(name))


def package_folder(file: FileDiff) -> str | None:
    """The top-level package that a diff seems to change, judging by its path alone."""
    parts = _parts(file.new)[:-1]
    while parts and parts[0] in ("a", "b", "src", "python"):
        del parts[0]
    is_package = parts and parts[0].isidentifier() and parts[0] not in {*_UNSHIPPED_FOLDERS, "csrc"}
    return parts[0] if is_package else None


def place(package: Package, patch: Patch, file: FileDiff) -> FileDiff | None:
    """`file` with the package's own names, or None if a wheel doesn't ship it."""
    for name in (file.old, file.new):
        if "\0" in name or ".." in _parts(name, keep_leading=file.rooted or file.old == file.new):
            raise _outside(package, patch, name)
    if file.action in ("rename", "copy"):
        old, new = (
            _find(package, patch, replace(file, old=n, new=n)) for n in (file.old, file.new)
        )
        if old and not new and file.action == "rename":
            return FileDiff(old, old, action="remove")
        if new and not old:
            raise BakeproofError(
                f"{patch.label} makes {new} from {file.old}, which a wheel doesn't ship",
                fix="make the diff with --no-renames",
            )
    else:
        old = new = _find(package, patch, file)
    if old is None or new is None:
        return None
    if file.binary or (file.mode and file.mode & 0o170000 != 0o100000):
        kind = "a binary file" if file.binary else "a link or a submodule"
        raise BakeproofError(
            f"{patch.label}: {new} is {kind}, and a patch can change only text files",
            fix="leave it out of the diff",
        )
    return replace(file, old=old, new=new)


def _find(package: Package, patch: Patch, file: FileDiff) -> str | None:
    candidates = [name for typed in (file.new, file.old) for name in _inside(package, file, typed)]
    if not candidates:
        _require_unshipped(package, patch, file)
        return None
    name = min(
        candidates,
        key=lambda name: (
            not package.exists(name),
            not package.exists(posixpath.dirname(name)),
            len(posixpath.basename(name)),
        ),
    )
    if "__pycache__" in name.split("/") or _left_out_of_wheel(package, name, file):
        return None
    if is_compiled_source(name) and not patch.header.compiled_at_run_time:
        raise _compiled(patch, name, shipped=package.exists(name))
    _require_own(package, patch, name)
    return name


def _parts(name: str, keep_leading: bool = False) -> list[str]:
    parts = [part for part in name.split("/") if part not in ("", ".")]
    # `diff -ru ../old/vllm vllm` names the other tree with leading dots.
    while not keep_leading and parts[:1] == [".."]:
        del parts[0]
    return parts


def _inside(package: Package, file: FileDiff, typed: str) -> list[str]:
    """Each way to read `typed` as a path in the package, by dropping folders from its start."""
    parts = _parts(typed)
    sites = [index for index, part in enumerate(parts) if part in _SITE_FOLDERS]
    if typed.startswith(package.location + "/"):
        parts = _parts(typed[len(package.location) :])
    elif sites:
        parts = parts[sites[-1] + 1 :]
    elif typed.startswith("/") and file.old == file.new:
        return []
    found = []
    top_level = package.distribution.top_level
    for index, part in enumerate(parts):
        is_last = index == len(parts) - 1
        if part.removesuffix(".py") in top_level and is_last == part.endswith(".py"):
            found.append("/".join(parts[index:]))
        elif _ends_search(package, part, typed) or (file.rooted and index):
            break
    return found


def _ends_search(package: Package, folder: str, typed: str) -> bool:
    """Whether what lies below `folder` can't be the package, even if it has the same name."""
    if typed.startswith("/") or folder in ("a", "b", "src"):
        return False
    is_foreign = package.root.is_dir(f"{package.distribution.site}/{folder}")
    return is_foreign or folder in _UNSHIPPED_FOLDERS or folder == "csrc"


def _left_out_of_wheel(package: Package, name: str, file: FileDiff) -> bool:
    parts = name.split("/")
    for index, part in enumerate(parts[:-1]):
        if part in _TESTS_AND_DOCS and not package.exists("/".join(parts[: index + 1])):
            return True
    return file.action != "create" and bool(_DOCUMENT.fullmatch(name)) and not package.exists(name)


def _require_unshipped(package: Package, patch: Patch, file: FileDiff) -> None:
    parts = _parts(file.new)
    if not parts or (file.new.startswith("/") and file.old == file.new):
        raise _outside(package, patch, file.new)
    if not file.rooted:
        # Drop the names of the two trees that were compared.
        common = posixpath.commonprefix([_parts(file.old)[::-1], parts[::-1]])
        if common and len(common) < len(parts):
            parts = parts[-len(common) :]
        elif parts[0] in ("a", "b") and parts[1:]:
            parts = parts[1:]
    elif parts[2:] and parts[1] in _TESTS_AND_DOCS and not _ends_search(package, parts[0], ""):
        return  # `git diff --no-index` names a new file with its tree's folder
    name = "/".join(parts)
    if parts[1:] and (parts[0] in _UNSHIPPED_FOLDERS or parts[0].startswith(".")):
        return
    if is_compiled_source(name):
        raise _compiled(patch, name, shipped=False)
    if parts[1:] or not _PROJECT_FILE.fullmatch(name):
        raise _outside(package, patch, name)


def _require_own(package: Package, patch: Patch, name: str) -> None:
    top = name.partition("/")[0]
    home = package.path(top) if top != name else package.location
    path = package.path(name)
    if not path.startswith(home.rstrip("/") + "/"):
        raise _outside(package, patch, f"{name}, which is a link to {path},")
    # Only a namespace package holds the files of several distributions.
    if top != name and not package.exists(f"{top}/__init__.py"):
        owners = package.python.owners(path)
        if owners and package.distribution.name not in (owner.name for owner in owners):
            raise _outside(package, patch, f"{name}, which belongs to {owners[0].name},")


def _outside(package: Package, patch: Patch, name: str) -> BakeproofError:
    own = " or ".join(f"a/{top}/..." for top in package.distribution.top_level[:3])
    return BakeproofError(
        f"{patch.label}: {name} is outside the package {package.distribution.name}",
        fix=f"paths look like {own or 'a/PACKAGE/...'}; another distribution's files go in a "
        "patch in its own folder",
    )


def _compiled(patch: Patch, name: str, shipped: bool) -> BakeproofError:
    fix = "build a wheel with the change, and install that"
    if shipped:
        fix += "; if the package compiles this file when it runs, add `Compiled-At-Run-Time: yes`"
    return BakeproofError(
        f"{patch.label} changes {name}: a patch to C++, CUDA or other compiled source would have "
        "no effect, since the installed package is already built",
        fix=fix,
    )
