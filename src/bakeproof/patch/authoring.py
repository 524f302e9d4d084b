"""What the commands that write a patch share: its name, what it applies to, and its text."""

import ast
import re
import warnings
from collections.abc import Mapping
from pathlib import Path

from packaging.version import InvalidVersion, Version

from bakeproof.core.errors import BakeproofError, FaultError
from bakeproof.patch.catalog import Catalog
from bakeproof.patch.diff import Diff
from bakeproof.patch.history import Step
from bakeproof.patch.hunks import encode, make_hunks
from bakeproof.patch.ledger import APPLIED
from bakeproof.patch.package import File, Package
from bakeproof.patch.plan import plan_series
from bakeproof.patch.series import parse_patch, require_distinct

_SLUG = re.compile(r"[A-Za-z0-9][\w-]*", re.ASCII)
_TOOL_LINE = re.compile(
    r"diff -|Index: |={20,}$|---$| \S.* \| +(\d+|Bin)\b| \d+ files? changed| (create|delete) mode "
)
_SIGNATURE = re.compile(r"^-- ?\n\d.*\n", re.MULTILINE)


def release_line(package: Package) -> tuple[int, int]:
    try:
        version = Version(package.distribution.version)
    except InvalidVersion:
        raise BakeproofError(f"{package} has no version that a range could name") from None
    return version.major, version.minor


def line_of(package: Package) -> str:
    """The package's version line, as a value for Applies-To."""
    major, minor = release_line(package)
    return f">={major}.{minor},<{major}.{minor + 1}"


def line_file_name(stem: str, package: Package) -> str:
    return "{}.{}.{}.patch".format(stem, *release_line(package))


def next_patch_path(catalog: Catalog, package: Package, slug: str) -> Path:
    """The next number or, for a slug that is there already, another version line of it."""
    if not _SLUG.fullmatch(slug):
        raise BakeproofError(
            f"{slug!r} can't be part of a file name", fix="use letters, digits, _ and -"
        )
    release_line(package)
    folder = catalog.own_folder(package.distribution.name)
    fixes = catalog.fixes(package.distribution.name, [catalog.own_series])
    for fix in fixes:
        if slug in (fix.stem, re.sub(r"^\d+[_-]", "", fix.stem)):
            status, patch = fix.choose(package.distribution.version)
            path = folder / line_file_name(fix.stem, package)
            if status == APPLIED or path.exists():
                raise BakeproofError(
                    f"{patch.label} is already there for {package}",
                    fix="choose another name; to write it again, first narrow its Applies-To",
                )
            return path
    number = fixes[-1].variants[0].number + 1 if fixes else 1
    return folder / f"{number:03}_{slug}.patch"


def apply_series(catalog: Catalog, package: Package) -> list[Step]:
    """Bring the package, in memory, to where the given patches leave it."""
    name = package.distribution.name
    disabled = catalog.turned_off(name)
    return plan_series(package, catalog.fixes(name), allow_uncovered=True, disabled=disabled).steps


def require_fits_series(catalog: Catalog, package: Package, path: Path, text: str) -> None:
    """Refuse a new patch that the next `patch apply` would."""
    patch = parse_patch(path, text, catalog.own_series)
    for fix in catalog.fixes(package.distribution.name, [catalog.own_series]):
        for other in fix.variants if fix.stem == patch.stem else ():
            require_distinct(other, patch)


def require_valid_python(package: Package, snapshot: Mapping[str, File | None], cause: str) -> None:
    for name, (before, after) in package.changes_since(snapshot).items():
        problem = _syntax_error(after) if name.endswith(".py") else None
        if problem and not _syntax_error(before):
            raise FaultError(f"{cause} leaves {name} with a syntax error: {problem}")


def _syntax_error(file: File | None) -> str | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            ast.parse(encode(file.text if file else ""))
    except (SyntaxError, ValueError) as error:
        return str(error)
    return None


def prose_of(diff: Diff) -> str:
    """A patch's header and messages, without what its tools wrote about the old diff."""
    text = "".join(f"{line}\n" for line in diff.prose if not _TOOL_LINE.match(line))
    text = _SIGNATURE.sub("", text).strip("\n")
    return f"{text}\n---\n" if text else "---\n"


def diff_since(package: Package, snapshot: Mapping[str, File | None]) -> str:
    changes = package.changes_since(snapshot)
    return "".join(file_diff(name, before, after) for name, (before, after) in changes.items())


def file_diff(name: str, before: File | None, after: File | None) -> str:
    old, new = _quoted(f"a/{name}"), _quoted(f"b/{name}")
    text = f"diff --git {old} {new}\n"
    for word, file, other in (("new", after, before), ("deleted", before, after)):
        if file and not other:
            text += f"{word} file mode {_mode(file)}\n"
    if before and after and before.executable != after.executable:
        text += f"old mode {_mode(before)}\nnew mode {_mode(after)}\n"
    hunks = make_hunks(before.text if before else "", after.text if after else "")
    if hunks:
        text += f"--- {old if before else '/dev/null'}\n+++ {new if after else '/dev/null'}\n"
    return text + "".join(map(str, hunks))


def _mode(file: File) -> str:
    return "100755" if file.executable else "100644"


def _quoted(name: str) -> str:
    if re.fullmatch(r"[\w./+-]+", name, re.ASCII):
        return name
    plain = (chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:03o}" for b in encode(name))
    return f'"{"".join(plain)}"'
