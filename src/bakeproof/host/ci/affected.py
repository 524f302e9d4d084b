"""Which targets a change can affect. Whatever isn't known to be narrower affects them all."""

import re
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from packaging.utils import canonicalize_name

from bakeproof.contract.reader import load_contract
from bakeproof.core.errors import BakeproofError
from bakeproof.host.build.bake import Target

_BACKENDS = "dockerfiles"
_PATCHES = "patches"
_NEVER_BUILT_IN = ("LICENSE", "README.md", "benchmarks", "deploy", "docs", "tests")
# How one backend's files refer to another's: `extends`, `-r`, COPY and mounts.
_NEIGHBOUR = re.compile(rf"(?:\.\.|{_BACKENDS})/([\w.-]+)/")


def changed_files(folder: Path, since: str) -> list[str]:
    """What differs, relative to `folder`, from where this branch left `since`; uncommitted too."""
    start = _git(folder, "merge-base", "--end-of-options", since, "HEAD").strip()
    # A renamed file affects both where it was and where it is.
    tracked = _git(folder, "diff", "--name-only", "--no-renames", "--relative", "-z", start)
    untracked = _git(folder, "ls-files", "--others", "--exclude-standard", "-z")
    return sorted(filter(None, (tracked + untracked).split("\0")))


def affected_targets(
    recipes: Path, targets: Sequence[Target], changed: Iterable[str]
) -> list[Target]:
    inputs = {target.name: _own_folders(recipes, target) for target in targets}
    names: set[str] = set()
    for path in changed:
        top, *rest = PurePosixPath(path).parts
        if top in _NEVER_BUILT_IN:
            continue
        folder = None
        if len(rest) > 1:
            folder = f"{top}/{canonicalize_name(rest[0]) if top == _PATCHES else rest[0]}"
        names |= {name for name, folders in inputs.items() if folder in folders} or set(inputs)
    return [target for target in targets if target.name in names]


def _own_folders(recipes: Path, target: Target) -> set[str]:
    """The folders under dockerfiles/ and patches/ that the target reads."""
    files = [one.dockerfile for one in (target, *target.parents)]
    files += [
        f"{_BACKENDS}/{target.args[name]}"
        for name in ("CONTRACT", "REQUIREMENTS", "LOCK")
        if name in target.args
    ]
    paths = (PurePosixPath(file).parts for file in files)
    pending = {parts[1] for parts in paths if len(parts) > 2 and parts[0] == _BACKENDS}
    backends: set[str] = set()
    while pending:
        backend = pending.pop()
        backends.add(backend)
        pending |= _neighbours(recipes / _BACKENDS / backend) - backends
    folders = {f"{_BACKENDS}/{backend}" for backend in backends}
    if "CONTRACT" in target.args:
        contract = load_contract(recipes / _BACKENDS / target.args["CONTRACT"])
        folders |= {f"{_PATCHES}/{canonicalize_name(name)}" for name in contract.patches}
    return folders


def _neighbours(folder: Path) -> set[str]:
    texts = (file.read_text(errors="replace") for file in folder.rglob("*") if file.is_file())
    lines = (line for text in texts for line in text.splitlines() if line.lstrip()[:1] != "#")
    return {name for line in lines for name in _NEIGHBOUR.findall(line) if name != ".."}


def _git(folder: Path, *args: str) -> str:
    result = subprocess.run(
        ["git", *args], cwd=folder, capture_output=True, text=True, errors="surrogateescape"
    )
    if result.returncode:
        reason = result.stderr.strip().partition("\n")[0] or "the two share no history"
        raise BakeproofError(
            f"can't tell what changed in {folder}: {reason}",
            fix="give --since a commit or branch that this clone holds, with its history",
        )
    return result.stdout
