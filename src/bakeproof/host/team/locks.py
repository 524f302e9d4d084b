"""`bakeproof lock` in a team's folder."""

import os
from collections.abc import Sequence
from pathlib import Path

from bakeproof.core.errors import EXIT_ERRORS_FOUND, EXIT_OK
from bakeproof.core.text import printable
from bakeproof.host.build.bake import read_targets
from bakeproof.host.build.bases import require_held
from bakeproof.host.build.recipes import recipes_dir
from bakeproof.host.docker import engine
from bakeproof.host.docker.image_name import looks_like_image
from bakeproof.host.requirements import locking
from bakeproof.host.requirements.base import Base
from bakeproof.host.team.bases import named_bases, rehearsals_of, stock_targets
from bakeproof.host.team.folder import IMAGE_BASE, SETTINGS_FILE, TeamFolder
from bakeproof.host.team.patch_lock import PatchLock
from bakeproof.host.tools.state import progress
from bakeproof.patch.catalog import Catalog


def lock_team(
    team: TeamFolder, names: Sequence[str], source: str, check: bool = False, upgrade: bool = False
) -> int:
    """`source` is `auto`, `registry` or `local`."""
    ours = Path(os.environ.get("PATCHES") or recipes_dir() / "patches")
    patches = PatchLock(team, ours)
    if not looks_like_image(team.base):  # an image may hold patches that only its ledger knows
        Catalog(ours, disabled=patches.disabled).require_disabled_known()
    statuses = []
    for name, base in _bases(team, names, source).items():
        # Even with no requirement there is a lock, so that an upgrade can say what the base moved.
        afresh = upgrade or not (check or team.lock(name).exists())
        statuses.append(locking.run(team.requirements, team.lock(name), base, check, afresh))
    return max([*statuses, _lock_patches(patches, check)])


def _bases(team: TeamFolder, names: Sequence[str], source: str) -> dict[str, Base]:
    """With no names: the folder's own, and every other one that it has a lock for."""
    chosen = named_bases(team, names)
    bases = {}
    if looks_like_image(chosen[0]):
        docker = engine.connect()
        require_held(docker, team.base, source)
        bases[IMAGE_BASE] = Base.of_image(docker, chosen.pop())
    else:
        docker = engine.client()
    if not names:
        chosen += [name for name in read_targets(docker) if team.lock(name).exists()]
    targets = stock_targets(docker, chosen) if chosen else {}
    if rehearsals := rehearsals_of(targets):
        targets |= stock_targets(docker, rehearsals)
    return bases | {name: Base.of_target(docker, target) for name, target in targets.items()}


def _lock_patches(patches: PatchLock, check: bool) -> int:
    for fix in patches.retired:
        progress(f"bakeproof no longer has {printable(fix)}: its line in {SETTINGS_FILE} can go")
    if patches.is_current:
        print(f"current  {patches.file}")
        return EXIT_OK
    if check:
        print(f"stale    {patches.file}: run `bakeproof lock`")
    else:
        patches.write()
        print(f"written  {patches.file}")
    for line in patches.changes():
        print(f"  {printable(line)}")
    return EXIT_ERRORS_FOUND if check else EXIT_OK
