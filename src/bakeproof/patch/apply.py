"""`patch apply`: plans every distribution's series, then writes them all or none."""

import contextlib
import fcntl
import logging
import os
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bakeproof.contract.model import Contract
from bakeproof.core.errors import BakeproofError, FaultError
from bakeproof.core.image_paths import LEDGER_PATH
from bakeproof.core.text import nearest
from bakeproof.patch.bytecode import Bytecode, plan_bytecode
from bakeproof.patch.folders import patch_folders
from bakeproof.patch.history import (
    HISTORY_FILE,
    Step,
    gather_ledger,
    history_bytes,
    read_history,
)
from bakeproof.patch.hunks import encode
from bakeproof.patch.ledger import parse_ledger
from bakeproof.patch.package import Package, real_path
from bakeproof.patch.plan import Plan, plan_series
from bakeproof.patch.series import Fix, load_series
from bakeproof.patch.transaction import Transaction, transaction
from bakeproof.pyenv.distribution import Distribution
from bakeproof.pyenv.environment import PythonEnv
from bakeproof.pyenv.record import updated_record

_log = logging.getLogger(__name__)


@dataclass
class Result:
    plans: list[Plan] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    files_changed: int = 0


def apply_patches(
    python: PythonEnv,
    patches_dir: Path,
    contract: Contract | None = None,
    *,
    allow_uncovered: bool = False,
    prune: bool = False,
    ledger: str | None = None,
    dry_run: bool = False,
) -> Result:
    result = Result()
    selected = _select(python, patches_dir, contract, prune, allow_uncovered, result.notices)
    for distribution, series in selected:
        package = Package(python, distribution)
        _log.debug("found %s in %s, for %s", package, package.location, python.executable)
        plan = plan_series(package, series, allow_uncovered=allow_uncovered, prune=prune)
        result.plans.append(plan)
        result.notices += plan.notices
        result.files_changed += len(package.changes)
    bytecode = [plan_bytecode(plan.package) for plan in result.plans]
    if dry_run:
        return result

    ledger = ledger or _existing_ledger(python)
    with transaction() as files:
        for plan, compiled in zip(result.plans, bytecode, strict=True):
            write_package(files, plan.package, plan.steps, compiled)
        if ledger:
            histories = {plan.package.distribution.name: plan.steps for plan in result.plans}
            path = python.root.directory / real_path(python.root, ledger).lstrip("/")
            files.write(path, gather_ledger(python, histories).to_bytes())
    return result


def _select(
    python: PythonEnv,
    patches_dir: Path,
    contract: Contract | None,
    prune: bool,
    allow_missing: bool,
    notices: list[str],
) -> list[tuple[Distribution, tuple[Fix, ...]]]:
    folders = patch_folders(patches_dir)
    names = list(dict.fromkeys(contract.patches if contract else folders))
    _log.debug("searched %s: it has folders for %s", patches_dir, ", ".join(folders) or "nothing")
    if prune and not contract:
        names += {entry.distribution for entry in gather_ledger(python).patches} - {*names}
    required = {requirement.name for requirement in contract.distributions} if contract else set()
    notices += (
        f"notice: {folder} is left out, since the contract doesn't name it"
        for name, folder in folders.items()
        if name not in names
    )
    selected = []
    for name in names:
        series = load_series(folders[name]) if name in folders else ()
        distribution = python.distribution(name)
        if distribution is None:
            problem = f"{name} isn't installed for {python.executable}"
            if name in required:
                raise FaultError(
                    f"{problem}, and the contract requires it and its patches",
                    fix=f"use a base that has {name}, or name the Python that does with --python",
                )
            notices.append(f"notice: {problem}, so its patches are left out")
        elif name in folders or read_history(python.root, distribution) is not None:
            selected.append((distribution, series))
        elif allow_missing:
            notices.append(f"warning: {patches_dir} has no folder {name}, so {name} isn't patched")
            selected.append((distribution, series))
        else:
            meant = nearest(name, folders)
            raise BakeproofError(
                f"the contract takes the patches of {name}, but {patches_dir} has no such folder",
                fix=f"rename {folders[meant]}" if meant else "add it, or take it out of `patches`",
            )
    if not selected and (names or not contract):
        raise BakeproofError(
            f"nothing to patch: {python.executable} has none of {', '.join(names)}"
            if names
            else f"nothing to apply: {patches_dir} has no folder of patches",
            fix="name the environment with --python, and the patches with --patches",
        )
    return selected


def _existing_ledger(python: PythonEnv) -> str | None:
    """An image's ledger is kept true, but it doesn't speak for another environment in it."""
    data = python.root.read_bytes(LEDGER_PATH)
    if data is None:
        return None
    try:
        folder = posixpath.dirname(parse_ledger(data).python)
    except BakeproofError:
        return LEDGER_PATH
    resolve = python.root.resolve
    return LEDGER_PATH if resolve(folder) == resolve(posixpath.dirname(python.executable)) else None


def write_package(
    files: Transaction, package: Package, steps: Sequence[Step], bytecode: Bytecode
) -> None:
    distribution = package.distribution
    if not package.root.is_dir(distribution.metadata_dir):
        raise BakeproofError(
            f"{distribution.metadata_dir} is not a folder, so the patches can't be recorded there",
            fix=f"install {distribution.name} with pip",
        )
    metadata = Path(package.root.host_path(distribution.metadata_dir) or "")
    # In this order, the next run can finish one that was killed at any point.
    files.write(metadata / HISTORY_FILE, history_bytes(tuple(steps)))
    for path in bytecode.stale:
        files.remove(path)
    for path, code in bytecode.fresh.items():
        files.write(path, code)
    for name, file in package.changes.items():
        if file is None:
            files.remove(package.host_path(name))
        else:
            files.write(package.host_path(name), encode(file.text), file.executable)

    written, removed = [*bytecode.fresh], [*bytecode.stale]
    for name in sorted({*package.pending, *(edit.name for step in steps for edit in step.edits)}):
        (written if package.read(name) else removed).append(package.host_path(name))
    for path in removed:
        # An empty folder would still import, as a namespace package.
        for folder in path.parents:
            if not files.remove_if_empty(folder) and folder.exists():
                break

    if (metadata / "RECORD").is_file():
        # An editable install's RECORD doesn't list the checkout.
        listed = [metadata / HISTORY_FILE, *([] if distribution.editable else written)]
        files.write(metadata / "RECORD", updated_record(metadata / "RECORD", listed, removed))


@contextlib.contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Make two runs on one environment take turns, where the file system has locks."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
