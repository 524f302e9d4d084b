"""The gate's `patch` check: the image holds the patches that it should, unchanged."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

from bakeproof.check.finding import Finding, Severity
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

_APPLY = "run `bakeproof patch apply` after the last step that installs or changes the package"


def audit_patches(
    root: Root, python: PythonEnv | None, contract: Contract, patches_dir: Path | None = None
) -> list[Finding]:
    """Without `patches_dir`, the image is held only to its own ledger and the contract."""
    if python is None:
        return []
    try:
        found = gather_ledger(python)
        data = root.read_bytes(LEDGER_PATH)
        claimed = found if data is None else parse_ledger(data)
    except BakeproofError as error:
        return [_error(LEDGER_PATH, error.message, error.fix or _APPLY)]

    findings = [*_changed_files(root, found), *_uncovered(python, found)]
    folders = patch_folders(patches_dir) if patches_dir else {}
    names = {*contract.patches, *(entry.distribution for entry in claimed.carried)}
    for distribution in filter(None, map(python.distribution, sorted(names))):
        folder = folders.get(distribution.name) if distribution.name in contract.patches else None
        if folder:
            findings += _against_series(distribution, folder, found)
        elif not root.exists(history_path(distribution)):
            findings.append(_never_patched(distribution, claimed))
    return findings


def _error(path: str, message: str, hint: str) -> Finding:
    return Finding("patch", Severity.ERROR, path, message, hint)


def _changed_files(root: Root, ledger: Ledger) -> Iterator[Finding]:
    for path, expected in ledger.files.items():
        data = root.read_bytes(path)
        if expected == (None if data is None else hashlib.sha256(data).hexdigest()):
            continue
        labels = ", ".join(entry.label for entry in ledger.patches if path in entry.files)
        what = "is back" if expected is None else "is gone" if data is None else "has changed"
        yield _error(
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
            )


def _against_series(distribution: Distribution, folder: Path, found: Ledger) -> Iterator[Finding]:
    entries = {e.name: e for e in found.patches if e.distribution == distribution.name}
    installed = f"{distribution.name} {distribution.version}"
    for fix in load_series(folder):
        status, patch = fix.choose(distribution.version)
        entry = entries.get(patch.name)
        if status == UNCOVERED and not (entry and entry.status == UNCOVERED):
            yield _error(
                distribution.metadata_dir,
                f"no patch of {folder.name}/{patch.stem} covers {installed}",
                "widen Applies-To, add a patch for this version, or set Fixed-In",
            )
        elif status == APPLIED and not (entry and entry.carried):
            message = f"{patch.label} should be applied to {installed}, and is not"
            yield _error(distribution.metadata_dir, message, _APPLY)
        elif status == APPLIED and entry and entry.sha256 != patch.sha256:
            message = f"{patch.label} has been edited since it was applied to {installed}"
            yield _error(distribution.metadata_dir, message, _APPLY)


def _never_patched(distribution: Distribution, claimed: Ledger) -> Finding:
    installed = f"{distribution.name} {distribution.version}"
    lost = [entry.name for entry in claimed.carried if entry.distribution == distribution.name]
    message = (
        f"{installed} was installed after patching, which dropped {', '.join(lost)}"
        if lost
        else f"the contract takes the patches of {distribution.name}, but {installed} has none"
    )
    return _error(distribution.metadata_dir, message, _APPLY)
