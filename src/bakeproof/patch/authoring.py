"""What the commands that write a patch share: its name, what it applies to, and its text."""

import re
from pathlib import Path

from packaging.version import InvalidVersion, Version

from bakeproof.core.errors import BakeproofError
from bakeproof.patch.catalog import Catalog
from bakeproof.patch.history import Step
from bakeproof.patch.hunks import encode, make_hunks
from bakeproof.patch.ledger import APPLIED
from bakeproof.patch.package import File, Package
from bakeproof.patch.plan import plan_series

_SLUG = re.compile(r"[A-Za-z0-9][\w-]*", re.ASCII)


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


def file_diff(name: str, before: File | None, after: File | None) -> str:
    old, new = _quoted(f"a/{name}"), _quoted(f"b/{name}")
    text = f"diff --git {old} {new}\n"
    for word, file, other in (("new", after, before), ("deleted", before, after)):
        if file and not other:
            text += f"{word} file mode {'100755' if file.executable else '100644'}\n"
    hunks = make_hunks(before.text if before else "", after.text if after else "")
    if hunks:
        text += f"--- {old if before else '/dev/null'}\n+++ {new if after else '/dev/null'}\n"
    return text + "".join(map(str, hunks))


def _quoted(name: str) -> str:
    if re.fullmatch(r"[\w./+-]+", name, re.ASCII):
        return name
    plain = (chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:03o}" for b in encode(name))
    return f'"{"".join(plain)}"'
