"""One distribution's folder of numbered patches."""

import hashlib
import itertools
import logging
import re
from dataclasses import dataclass
from pathlib import Path

from packaging.version import InvalidVersion, Version

from bakeproof.core.errors import BakeproofError
from bakeproof.patch.diff import FileDiff, parse_diff, patch_text
from bakeproof.patch.header import Header, parse_header, shared_version
from bakeproof.patch.hunks import encode
from bakeproof.patch.ledger import APPLIED, FIXED, UNCOVERED

_log = logging.getLogger(__name__)

# The stem is what the patches of several version lines share: 003_slug, of 003_slug.0.23.patch.
PATCH_NAME = re.compile(r"(?P<stem>(?P<number>\d{3,})[_-].+?)(\.\d+(\.\d+)*)?\.patch")


def stem_of(name: str) -> str:
    match = PATCH_NAME.fullmatch(name)
    return match["stem"] if match else name


@dataclass(frozen=True)
class Patch:
    path: Path
    number: int
    header: Header
    files: tuple[FileDiff, ...]
    sha256: str

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def stem(self) -> str:
        return stem_of(self.name)

    @property
    def label(self) -> str:
        return f"{self.path.parent.name}/{self.name}"

    @property
    def proof(self) -> Path | None:
        names = (self.path.stem + ".proof.py", self.stem + ".proof.py")
        return next(filter(Path.is_file, map(self.path.with_name, names)), None)


@dataclass(frozen=True)
class Fix:
    """The patches that share a number: one fix, written for one or more version lines."""

    variants: tuple[Patch, ...]

    def choose(self, version: str) -> tuple[str, Patch]:
        """What becomes of the fix on this version, and the patch that says so or comes closest."""
        try:
            parsed = Version(version)
        except InvalidVersion:
            only = self.variants[0]
            unbounded = only.header.applies_to is None and only.header.fixed_in is None
            return (APPLIED if unbounded else UNCOVERED), only
        for patch in self.variants:
            if patch.header.covers(parsed):
                return APPLIED, patch
        for patch in self.variants:
            if patch.header.is_fixed(parsed):
                return FIXED, patch
        return UNCOVERED, self.nearest_first(parsed)[0]

    def nearest_first(self, version: Version) -> list[Patch]:
        def distance(patch: Patch) -> tuple[bool, list[int]]:
            bounds = (re.findall(r"\d+", one.version) for one in patch.header.applies_to or ())
            gaps = [
                [abs(a - int(b)) for a, b in zip(version.release, bound, strict=False)]
                for bound in bounds
            ]
            return not patch.header.covers(version), min(gaps, default=[])

        return sorted(self.variants, key=distance)

    @property
    def ranges(self) -> str:
        return "; ".join(f"{patch.name} is for {patch.header.versions}" for patch in self.variants)


def load_patch(path: Path) -> Patch:
    label = f"{path.parent.name}/{path.name}"
    match = PATCH_NAME.fullmatch(path.name)
    if not match:
        raise BakeproofError(
            f"{label} isn't named as a patch, so it has no place in the series",
            fix="name it NNN_slug.patch, or move it out of the folder",
        )
    text = patch_text(path.read_bytes())
    diff = parse_diff(text, label)
    digest = hashlib.sha256(encode(text)).hexdigest()
    return Patch(path, int(match["number"]), parse_header(diff.prose, label), diff.files, digest)


def looks_like_patch(path: Path) -> bool:
    """Whether someone meant this file as a patch, and not as an editor's backup of one."""
    suffix = re.search(r"\.(patch|diff)(\.txt)?$", path.name, re.IGNORECASE)
    return bool(suffix) and not path.name.startswith(".")


def load_series(folder: Path) -> tuple[Fix, ...]:
    patches = []
    for path in sorted(folder.rglob("*")):
        if not looks_like_patch(path):
            _log.debug("skipped %s: it isn't named as a patch", path)
            continue
        if path.parent != folder:
            raise BakeproofError(
                f"{path} is in a subfolder, where it would never be applied",
                fix=f"move it to {folder}, or out of the patches",
            )
        patches.append(load_patch(path))
    patches.sort(key=lambda patch: patch.number)
    fixes = tuple(
        Fix(tuple(group)) for _, group in itertools.groupby(patches, lambda patch: patch.number)
    )
    for fix in fixes:
        for first, second in itertools.combinations(fix.variants, 2):
            _require_distinct(first, second)
    return fixes


def _require_distinct(first: Patch, second: Patch) -> None:
    if first.stem != second.stem:
        raise BakeproofError(
            f"{first.label} and {second.label} repeat the number {first.number:03}",
            fix="renumber one; only version lines of one fix, NNN_slug.VERSION.patch, share one",
        )
    shared = shared_version(first.header, second.header)
    if shared is not None:
        raise BakeproofError(
            f"the ranges of {first.label} ({first.header.versions}) and {second.label} "
            f"({second.header.versions}) overlap: both cover {shared}",
            fix="narrow one Applies-To, so that each version has one patch",
        )
