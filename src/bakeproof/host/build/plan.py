"""Decides what to build and on which bases, and stops early on what is bound to fail."""

import logging
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from bakeproof.contract.reader import load_contract
from bakeproof.contract.writer import dump_contract
from bakeproof.core.errors import BakeproofError
from bakeproof.core.text import human_size
from bakeproof.host.build import bake, bases, debian_base, lock
from bakeproof.host.build.bake import Target
from bakeproof.host.build.recipes import recipes_dir
from bakeproof.host.docker.client import Docker
from bakeproof.host.docker.image_files import image_files
from bakeproof.host.docker.image_records import stored_contract
from bakeproof.host.tools import network
from bakeproof.host.tools.state import progress
from bakeproof.install.lockfile import read_requirements
from bakeproof.profiles.accelerators import known_accelerators

log = logging.getLogger(__name__)

# Peak use of a first build of the backends that have no accelerator, and so no profile.
_DISK_GB = {"cpu": 8}
_DISK_GB_TO_REBUILD = 2


@dataclass(frozen=True)
class BuildPlan:
    targets: dict[str, Target]
    variables: dict[str, str]


def plan_build(docker: Docker, names: Sequence[str], source: str, scratch: Path) -> BuildPlan:
    """`source` is `auto`, `registry` or `local`."""
    variables = bake.variables(network.bake_variables(docker))
    targets = bake.read_targets(docker, names or ["default"], variables)
    for target in targets.values():
        if not target.tags:
            raise BakeproofError(f"{target.name} is a step of other targets, and makes no image")
        _check_inputs(target)

    if "custom" in targets:
        variables |= _custom_variables(docker, targets["custom"], source, scratch)
    vendors = [t for t in targets.values() if t.name != "custom" and _starts_from_registry(t)]
    chosen = list(targets)
    unavailable = cache(partial(_unavailable, docker, source=source))
    for rehearsal in filter(None, (accelerator.rehearsal for accelerator in known_accelerators())):
        replaced = [t.name for t in vendors if t.name.startswith(rehearsal.replaces)]
        problem = unavailable(targets[replaced[0]].base_image) if replaced else None
        if problem and (source == "local" or (source == "auto" and not names)):
            instead = f"Building {rehearsal.target} instead, which {rehearsal.limit}."
            progress(f"{problem.message}\n  {instead}")
            chosen = [name for name in chosen if name not in replaced] + [rehearsal.target]
    for target in vendors:
        if target.name in chosen and (problem := unavailable(target.base_image)):
            raise problem

    debian = next(p for p in next(iter(targets.values())).parents if p.name == "tools").base_image
    given = bool(os.environ.get("DEBIAN_IMAGE"))
    if source == "local" and not given:
        variables["DEBIAN_IMAGE"] = debian_base.ensure(docker, debian)
    elif problem := unavailable(debian):
        if source != "auto" or given:
            raise problem
        progress(f"{problem.message}\n  Using a Debian base made from the host's mirror.")
        variables["DEBIAN_IMAGE"] = debian_base.ensure(docker, debian)
    return BuildPlan(bake.read_targets(docker, chosen, variables), variables)


def require_disk(docker: Docker, targets: Sequence[Target]) -> None:
    data = Path(docker.run("info", "--format={{.DockerRootDir}}").stdout.strip())
    address = docker.env.get("DOCKER_HOST", "unix://")
    if not (address.startswith("unix://") and data.exists()):
        log.debug("free disk is not checked: it is in a virtual machine, or on another host")
        return
    needed = sum(_disk_gb(docker, target) for target in targets) * 1e9
    free = shutil.disk_usage(data).free
    if free < needed:
        raise BakeproofError(
            f"building {', '.join(target.name for target in targets)} takes about "
            f"{human_size(needed)}, and {data} has {human_size(free)} free",
            fix="free some disk, build fewer targets, or pass --no-disk-check",
        )


def _disk_gb(docker: Docker, target: Target) -> int:
    if docker.inspect_image(target.tags[0]):
        return _DISK_GB_TO_REBUILD
    by_backend = dict(_DISK_GB)
    for accelerator in known_accelerators():
        by_backend.update(accelerator.build_disk_gb)
    return by_backend.get(Path(target.args.get("CONTRACT", "")).parent.name, _DISK_GB_TO_REBUILD)


def _starts_from_registry(target: Target) -> bool:
    return target.contexts.get("base", "").startswith("docker-image://")


def _unavailable(docker: Docker, image: str, source: str) -> BakeproofError | None:
    if docker.inspect_image(image):
        log.debug("the engine holds %s, so no registry is asked", image)
        return None
    if source == "local":
        return BakeproofError(
            f"the engine doesn't hold {image}, and with local bases no registry is asked",
            fix="pull it first, or use --bases registry",
        )
    try:
        bases.registry_digest(docker, image)
    except BakeproofError as error:
        return error
    return None


def _input(target: Target, context: str, argument: str) -> Path:
    return Path(os.path.relpath(recipes_dir() / target.contexts[context] / target.args[argument]))


def contract_file(target: Target) -> Path:
    return _input(target, "contract", "CONTRACT")


def _check_inputs(target: Target) -> None:
    load_contract(contract_file(target))
    read_requirements(_input(target, "requirements", "REQUIREMENTS"))
    if not (patches := recipes_dir() / target.contexts["patches"]).is_dir():
        raise BakeproofError(f"there is no folder of patches at {patches}", fix="check PATCHES")
    if target.args.get("LOCK"):
        source = lock.LockSource.read(_input(target, "requirements", "LOCK").with_suffix(".in"))
        args = {t.name: t.args for t in (target, *target.parents)}.get(source.target, {})
        if not lock.is_current(source, args):
            raise BakeproofError(
                f"{source.lock} is stale", fix=f"run `bakeproof lock {source.name}`"
            )


def _custom_variables(docker: Docker, target: Target, source: str, scratch: Path) -> dict[str, str]:
    if not os.environ.get("BASE_IMAGE"):
        raise BakeproofError("custom needs a base", fix="set BASE_IMAGE to the image to build on")
    if problem := _unavailable(docker, target.base_image, source):
        raise problem
    if not docker.inspect_image(target.base_image):
        progress(f"pulling {target.base_image}")
        docker.run("pull", "--", target.base_image)
    base = docker.require_image(target.base_image)
    user = base["Config"].get("User")

    # A hot fix is held to what its release was held to, and adds nothing unasked.
    stored = None
    if not os.environ.get("CONTRACT"):
        with image_files(docker, base["Id"]) as files:
            stored = stored_contract(files)
    if stored:
        progress(f"using the contract kept in {target.base_image}")
    effective = stored or load_contract(contract_file(target))
    wanted = read_requirements(_input(target, "requirements", "REQUIREMENTS"))
    if stored and not os.environ.get("REQUIREMENTS"):
        wanted = []

    # Flattened, since the files that they extend or include may lie anywhere.
    contract, requirements = scratch / "contract.toml", scratch / "requirements.txt"
    contract.write_text(dump_contract(effective))
    requirements.write_text("".join(f"{requirement}\n" for requirement in wanted))
    return {
        "BASE_USER": os.environ.get("BASE_USER") or user or "root",
        "CONTRACT": str(contract),
        "REQUIREMENTS": str(requirements),
    }
