"""Builds images without tags, checks what a build step can't see, and only then tags them."""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path

from bakeproof.host.build.bake_run import StepFault, run_bake
from bakeproof.host.build.bases import may_be_local
from bakeproof.host.build.finished import BuiltImage, examine
from bakeproof.host.build.inputs import contract_file
from bakeproof.host.build.labels import origin_labels
from bakeproof.host.build.plan import BuildPlan, plan_build, require_disk
from bakeproof.host.build.snapshot import snapshot_options
from bakeproof.host.docker.client import Docker
from bakeproof.host.tools.state import progress


def build(
    docker: Docker, names: Sequence[str], bases: str, check_disk: bool = True, verbose: bool = False
) -> list[BuiltImage]:
    """`bases` is `auto`, `registry` or `local`. With no `names`, the default targets are built."""
    with tempfile.TemporaryDirectory(prefix="bakeproof-build-") as scratch:
        plan = plan_build(docker, names, bases, Path(scratch))
        if check_disk:
            require_disk(docker, list(plan.targets.values()))
        return carry_out(docker, plan, Path(scratch), verbose)


def carry_out(docker: Docker, plan: BuildPlan, scratch: Path, verbose: bool) -> list[BuiltImage]:
    progress(f"building {', '.join(plan.targets)}")
    ids = _bake(docker, plan, scratch, verbose)
    try:
        images = [examine(docker, plan.targets[name], ids[name], plan.folder) for name in ids]
    except BaseException:
        for image in ids.values():
            _remove_if_untagged(docker, image)
        raise
    for built in images:
        for tag in built.tags:
            replaced = docker.inspect_image(tag)
            docker.run("tag", built.id, tag)
            if replaced:
                _remove_if_untagged(docker, replaced["Id"])
    return images


def _bake(docker: Docker, plan: BuildPlan, scratch: Path, verbose: bool) -> dict[str, str]:
    """The ID of each target's image, which has no tag yet."""
    metadata = scratch / "metadata.json"
    variables = {**plan.variables, "BUILDX_NO_DEFAULT_ATTESTATIONS": "1"}
    options = [*_access_options(docker, plan, scratch), f"--metadata-file={metadata}"]
    options += snapshot_options(plan.targets.values(), plan.folder, scratch / "contexts")
    for target in plan.targets.values():
        labels = origin_labels(docker, target, plan.checkout)
        settings = {"tags": "", "output": "type=docker"}
        settings |= {f"labels.{name}": value for name, value in labels.items()}
        options += [f"--set={target.name}.{key}={value}" for key, value in settings.items()]
    try:
        run_bake(docker, [*options, "--", *plan.targets], variables, verbose, plan.folder)
    except StepFault as fault:
        fault.fix = _where_to_fix(plan, fault)
        raise
    results = json.loads(metadata.read_text())
    return {name: _image_id(docker, results[name]) for name in plan.targets}


def _where_to_fix(plan: BuildPlan, fault: StepFault) -> str | None:
    """The gate sees its contract only as a mount."""
    target = plan.targets.get(fault.target)
    if fault.stage != "gate" or target is None:
        return None
    contract = plan.contracts.get(target.name, contract_file(target))
    if contract is None:
        return None
    return f"see each error's fix above; {target.name}'s contract is {contract}"


def _access_options(docker: Docker, plan: BuildPlan, scratch: Path) -> list[str]:
    """Grants bake what the plan itself asks for, and no more."""
    paths = filter(None, [scratch, plan.variables.get("CA_BUNDLE")])
    options = [f"--allow=fs.read={path}" for path in paths]
    if plan.variables.get("NETWORK") == "host":
        options.append("--allow=network.host")
    names = {name for target in plan.targets.values() for name in target.registry_images}
    if any(map(may_be_local, filter(None, map(docker.inspect_image, names)))):
        # Only the engine's own builder sees an image that was never in a registry.
        options.append(f"--builder={docker.run('context', 'show').stdout.strip()}")
    return options


def _image_id(docker: Docker, result: dict[str, str]) -> str:
    """The classic store names an image by its configuration, containerd's by its manifest."""
    by_config = docker.inspect_image(result.get("containerimage.config.digest", ""))
    return str((by_config or docker.require_image(result["containerimage.digest"]))["Id"])


def _remove_if_untagged(docker: Docker, image: str) -> None:
    """Otherwise each rebuild would leave its predecessor on the disk."""
    found = docker.inspect_image(image)
    if found and not found.get("RepoTags") and not found.get("RepoDigests"):
        docker.run("image", "rm", image, check=False)
