"""Applies one patch to a package in memory, and takes applied ones out again."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from bakeproof.core.errors import FaultError
from bakeproof.patch.diff import FileDiff
from bakeproof.patch.history import Edit, Step
from bakeproof.patch.hunks import Conflict, apply_hunks, make_hunks
from bakeproof.patch.package import File, Package, digest


def apply_file(package: Package, change: FileDiff) -> None:
    """Apply a diff whose names `place` has resolved."""
    first_hunk = next(iter(change.hunks), None)
    file = package.read(change.old)
    if change.action == "create":
        if file is not None:
            raise Conflict(change.new, "the patch creates it, but it exists", first_hunk)
        file = File("")
    elif file is None:
        # Some tools write a new file as an edit of an empty one.
        if change.action != "edit" or not first_hunk or first_hunk.old:
            raise Conflict(change.old, "no such file", first_hunk)
        file = File("")
    elif change.new != change.old and package.exists(change.new):
        raise Conflict(change.new, f"the patch makes it from {change.old}, but it exists")

    text = apply_hunks(change.old, file.text, change.hunks)
    if change.action == "delete" and text:
        raise Conflict(change.old, "the patch deletes it, but it holds other lines", first_hunk)
    if change.action in ("delete", "remove", "rename"):
        package.write(change.old, None)
    if change.action not in ("delete", "remove"):
        executable = file.executable if change.mode is None else bool(change.mode & 0o100)
        package.write(change.new, File(text, executable))


def reverse_file(change: FileDiff) -> FileDiff:
    hunks = [hunk.reversed() for hunk in change.hunks]
    if change.action in ("copy", "remove"):
        raise Conflict(change.new, "can't be reversed")
    action = {"create": "delete", "delete": "create"}.get(change.action, change.action)
    return replace(change, old=change.new, new=change.old, action=action, mode=None, hunks=hunks)


def edits_since(package: Package, snapshot: Mapping[str, File | None]) -> tuple[Edit, ...]:
    edits = []
    for name, (before, after) in package.changes_since(snapshot).items():
        old, new = before or File(""), after or File("")
        hunks = make_hunks(old.text, new.text)
        edits.append(
            Edit(name, digest(before), digest(after), old.executable, new.executable, hunks)
        )
    return tuple(edits)


def unchanged_edits(package: Package, names: Iterable[str]) -> tuple[Edit, ...]:
    """Edits that only note the files' hashes, for a change that the package already had."""
    hashes = {name: digest(package.read(name)) for name in sorted(names)}
    return tuple(Edit(name, same, same, False, False, ()) for name, same in hashes.items())


def replay(package: Package, edit: Edit) -> None:
    if edit.before == edit.after and edit.was_executable == edit.executable:
        return
    action = "create" if edit.before is None else "delete" if edit.after is None else "edit"
    mode = None
    if edit.executable != edit.was_executable:
        mode = 0o755 if edit.executable else 0o644
    apply_file(
        package, FileDiff(edit.name, edit.name, action=action, mode=mode, hunks=[*edit.hunks])
    )


def undo(package: Package, history: Sequence[Step], first: int = 0) -> list[str]:
    """Take out `history[first:]`, and return the files that something else has changed since."""
    edits = [(step, edit) for step in history for edit in step.edits]
    staying = sum(len(step.edits) for step in history[:first])
    changed_since = set()
    for index in reversed(range(staying, len(edits))):
        step, edit = edits[index]
        current = digest(package.read(edit.name))
        if current != edit.after:
            if any(current == e.before for _, e in edits[: index + 1] if e.name == edit.name):
                continue  # it was put back, as `git checkout` does
            changed_since.add(edit.name)
        try:
            replay(package, edit.reversed())
        except Conflict:
            if not _fits(package, edit):
                raise FaultError(
                    f"{package.path(edit.name)} was patched by {step.key}, and something else "
                    "has changed the same lines since",
                    fix=f"restore it or reinstall {package.distribution.name}, and apply again",
                ) from None
    return sorted(changed_since)


def _fits(package: Package, edit: Edit) -> bool:
    snapshot = package.pending
    try:
        replay(package, edit)
    except Conflict:
        return False
    package.pending = snapshot
    return True
