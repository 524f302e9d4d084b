"""The gate's `patch` check: the image holds the patches that it should, unchanged."""

import hashlib
import logging
from collections.abc import Iterator
from pathlib import Path

from bakeproof.check.finding import Code, Finding, Severity
from bakeproof.check.image.subject import Subject
from bakeproof.contract.model import Contract
from bakeproof.core.errors import BakeproofError
from bakeproof.core.image_paths import LEDGER_PATH
from bakeproof.core.rootfs import Root
from bakeproof.patch.folders import patch_folders
from bakeproof.patch.history import gather_ledger, history_path
from bakeproof.patch.ledger import APPLIED, UNCOVERED, Ledger, parse_ledger
from bakeproof.patch.series import load_series
from bakeproof.pyenv.distribution import Distribution
from bakeproof.pyenv.environment import PythonEnv

_log = logging.getLogger(__name__)

LEDGER_DAMAGED = Code(
    "patch-ledger-damaged",
    what="The image's record of its patches can't be read.",
    why="Nothing tells which fixes the image holds.",
    fix="Install the patched package again, then run `bakeproof patch apply`.",
)
FILE_CHANGED = Code(
    "patched-file-changed",
    what="A file has changed, gone or come back since it was patched.",
    why="A later step may have undone the fix, while the ledger still lists it.",
    fix="Make that change a patch with `bakeproof patch new`, or run `bakeproof patch apply` "
    "after the last step that changes the package.",
)
VERSION_UNCOVERED = Code(
    "patch-version-uncovered",
    what="No patch of a fix applies to the installed version, and none says that this version has "
    "the fix.",
    why="The image may have the bug that the patch mends.",
    fix="`bakeproof patch status` tells whether this version needs it. Then widen Applies-To, add "
    "a patch for this version, or set Fixed-In.",
)
NOT_APPLIED = Code(
    "patch-not-applied",
    what="A patch that the image should hold was never applied, or the package was installed again "
    "afterwards.",
    why="The image lacks the fix.",
    fix="Run `bakeproof patch apply` after the last step that installs the package.",
)
OUTDATED = Code(
    "patch-outdated",
    what="A patch file has been edited since it was applied.",
    why="The image holds an earlier form of the fix.",
    fix="Run `bakeproof patch apply` again.",
)
CODES = (LEDGER_DAMAGED, FILE_CHANGED, VERSION_UNCOVERED, NOT_APPLIED, OUTDATED)

_APPLY = "run `bakeproof patch apply` after the last step that installs or changes the package"


def check_patches(subject: Subject, patches_dir: Path | None) -> list[Finding]:
    return audit_patches(subject.root, subject.python, subject.contract, patches_dir)


def audit_patches(
    root: Root, python: PythonEnv | None, contract: Contract, patches_dir: Path | None = None
) -> list[Finding]:
    """Without `patches_dir`, the image is held only to its own ledger and the contract."""
    if python is None:
        _log.debug("patches are skipped: the image has no Python 3")
        return []
    try:
        found = gather_ledger(python)
        data = root.read_bytes(LEDGER_PATH)
        claimed = found if data is None else parse_ledger(data)
    except BakeproofError as error:
        return [_error(LEDGER_DAMAGED, "", LEDGER_PATH, error.message, error.fix or _APPLY)]

    findings = [*_changed_files(root, found), *_uncovered(python, found)]
    folders = patch_folders(patches_dir) if patches_dir else {}
    names = {*contract.patches, *(entry.distribution for entry in claimed.carried)}
    for distribution in filter(None, map(python.distribution, sorted(names))):
        folder = folders.get(distribution.name) if distribution.name in contract.patches else None
        _log.debug("holding %s to %s", distribution.name, folder or "its own ledger")
        if folder:
            findings += _against_series(distribution, folder, found)
        elif not root.exists(history_path(distribution)):
            findings.append(_never_patched(distribution, claimed))
    return findings


def _error(code: Code, package: str, path: str, message: str, hint: str) -> Finding:
    return Finding("patch", Severity.ERROR, path, message, hint, code=code.name, package=package)


def _changed_files(root: Root, ledger: Ledger) -> Iterator[Finding]:
    for path, expected in ledger.files.items():
        data = root.read_bytes(path)
        if expected == (None if data is None else hashlib.sha256(data).hexdigest()):
            continue
        entries = [entry for entry in ledger.patches if path in entry.files]
        labels = ", ".join(entry.label for entry in entries)
        what = "is back" if expected is None else "is gone" if data is None else "has changed"
        yield _error(
            FILE_CHANGED,
            entries[0].distribution if entries else "",
            path,
            f"{path} {what} since it was patched by {labels}",
            f"make that change a patch (`bakeproof patch new`), or {_APPLY}",
        )


def _uncovered(python: PythonEnv, ledger: Ledger) -> Iterator[Finding]:
    for entry in ledger.patches:
        distribution = python.distribution(entry.distribution)
        if entry.status == UNCOVERED and distribution:
            yield Finding(
                "patch",
                Severity.WARNING,
                distribution.metadata_dir,
                f"{entry.label} was left out: no range covers {entry.distribution} {entry.version}",
                "`bakeproof patch status` tells whether this version needs it",
                details=(("the fix", entry.description),) if entry.description else (),
                code=VERSION_UNCOVERED.name,
                package=distribution.name,
            )


def _against_series(distribution: Distribution, folder: Path, found: Ledger) -> Iterator[Finding]:
    entries = {e.name: e for e in found.patches if e.distribution == distribution.name}
    installed = f"{distribution.name} {distribution.version}"
    for fix in load_series(folder):
        status, patch = fix.choose(distribution.version)
        entry = entries.get(patch.name)
        if status == UNCOVERED and not (entry and entry.status == UNCOVERED):
            yield _error(
                VERSION_UNCOVERED,
                distribution.name,
                distribution.metadata_dir,
                f"no patch of {folder.name}/{patch.stem} covers {installed}",
                "widen Applies-To, add a patch for this version, or set Fixed-In",
            )
        elif status == APPLIED and not (entry and entry.carried):
            message = f"{patch.label} should be applied to {installed}, and is not"
            yield _error(NOT_APPLIED, distribution.name, distribution.metadata_dir, message, _APPLY)
        elif status == APPLIED and entry and entry.sha256 != patch.sha256:
            message = f"{patch.label} has been edited since it was applied to {installed}"
            yield _error(OUTDATED, distribution.name, distribution.metadata_dir, message, _APPLY)


def _never_patched(distribution: Distribution, claimed: Ledger) -> Finding:
    installed = f"{distribution.name} {distribution.version}"
    lost = [entry.name for entry in claimed.carried if entry.distribution == distribution.name]
    message = (
        f"{installed} was installed after patching, which dropped {', '.join(lost)}"
        if lost
        else f"the contract takes the patches of {distribution.name}, but {installed} has none"
    )
    return _error(NOT_APPLIED, distribution.name, distribution.metadata_dir, message, _APPLY)
