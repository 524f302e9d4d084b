"""Builds images without tags, checks what a build step can't see, and only then tags them."""

import json
import shutil
import subprocess
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bakeproof.check.finding import Severity
from bakeproof.check.registry import validate_waivers
from bakeproof.check.report.text import describe
from bakeproof.contract.reader import load_contract
from bakeproof.core.errors import FaultError
from bakeproof.host.build.bake import Target
from bakeproof.host.build.bake_run import run_bake
from bakeproof.host.build.bases import registry_digest
from bakeproof.host.build.plan import BuildPlan, contract_file, plan_build, require_disk
from bakeproof.host.build.recipes import recipes_dir
from bakeproof.host.check.image_check import check_config
from bakeproof.host.docker.client import Docker
from bakeproof.host.docker.image_files import image_files
from bakeproof.host.docker.image_records import stored_report
from bakeproof.host.tools.state import progress


@dataclass(frozen=True)
class BuiltImage:
    target: str
    tags: tuple[str, ...]
    id: str
    size: int
    errors: int
    warnings: int
    waived: int


def build(
    docker: Docker, names: Sequence[str], bases: str, check_disk: bool = True, verbose: bool = False
) -> list[BuiltImage]:
    """`bases` is `auto`, `registry` or `local`. With no `names`, the default targets are built."""
    with tempfile.TemporaryDirectory(prefix="bakeproof-build-") as scratch:
        plan = plan_build(docker, names, bases, Path(scratch))
        for name, target in plan.targets.items():
            validate_waivers(load_contract(contract_file(target)), f"the contract of {name}")
        if check_disk:
            require_disk(docker, list(plan.targets.values()))
        progress(f"building {', '.join(plan.targets)}")
        return _carry_out(docker, plan, Path(scratch), verbose)


def _carry_out(docker: Docker, plan: BuildPlan, scratch: Path, verbose: bool) -> list[BuiltImage]:
    metadata = scratch / "metadata.json"
    variables = {**plan.variables, "BUILDX_NO_DEFAULT_ATTESTATIONS": "1"}
    options = [*_access_options(docker, plan), f"--metadata-file={metadata}"]
    for target in plan.targets.values():
        settings = {"tags": "", "output": "type=docker", **_labels(docker, target)}
        options += [f"--set={target.name}.{key}={value}" for key, value in settings.items()]
    try:
        run_bake(docker, [*options, "--", *plan.targets], variables, verbose)
    except FaultError as error:
        error.fix = _where_to_fix(plan, error.message)
        raise

    results = json.loads(metadata.read_text())
    ids = {name: _image_id(docker, results[name]) for name in plan.targets}
    try:
        images = [_examine(docker, plan.targets[name], image) for name, image in ids.items()]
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


def _where_to_fix(plan: BuildPlan, message: str) -> str | None:
    """The gate sees its contract only as a mount. That of `custom` is a scratch copy."""
    for name, target in plan.targets.items():
        if f"[{name} gate]" in message and name != "custom":
            return f"see each error's fix above; {name}'s contract is {contract_file(target)}"
    return None


def _access_options(docker: Docker, plan: BuildPlan) -> list[str]:
    """Grants bake what the plan itself asks for, and no more."""
    steps = [step for target in plan.targets.values() for step in (target, *target.parents)]
    paths = {c for step in steps for c in step.contexts.values() if ":" not in c.partition("/")[0]}
    paths.update(filter(None, [plan.variables.get("CA_BUNDLE")]))
    options = [f"--allow=fs.read={path}" for path in sorted(paths)]
    if plan.variables.get("NETWORK") == "host":
        options.append("--allow=network.host")
    images = {image for target in plan.targets.values() for image in target.registry_images}
    if any((docker.inspect_image(image) or {}).get("RepoDigests") == [] for image in images):
        # Only the engine's own builder sees an image that was never in a registry.
        options.append(f"--builder={docker.run('context', 'show').stdout.strip()}")
    return options


def _labels(docker: Docker, target: Target) -> dict[str, str]:
    name, _, digest = target.base_image.partition("@")
    if not digest and (held := docker.inspect_image(name)):
        digest = next(iter(held.get("RepoDigests") or ()), held["Id"]).rpartition("@")[2]
    labels = {"base.name": name, "base.digest": digest or registry_digest(docker, name)}
    if (recipes_dir() / ".git").exists() and shutil.which("git"):
        head = ["git", "-C", str(recipes_dir()), "rev-parse", "--verify", "--quiet", "HEAD"]
        labels["revision"] = subprocess.run(head, capture_output=True, text=True).stdout.strip()
    return {f"labels.org.opencontainers.image.{key}": value for key, value in labels.items()}


def _image_id(docker: Docker, result: dict[str, str]) -> str:
    """The classic store names an image by its configuration, containerd's by its manifest."""
    by_config = docker.inspect_image(result.get("containerimage.config.digest", ""))
    return str((by_config or docker.require_image(result["containerimage.digest"]))["Id"])


def _examine(docker: Docker, target: Target, image: str) -> BuiltImage:
    findings = check_config(docker, image)
    if errors := [finding for finding in findings if finding.severity is Severity.ERROR]:
        causes = "\n\n".join(map(describe, errors))
        raise FaultError(f"{target.name} would not start, and no tag has moved:\n\n{causes}")
    with image_files(docker, image) as files:
        report = stored_report(files)
    counts = Counter(f.severity.value for f in (*findings, *(report.findings if report else ())))
    size = docker.require_image(image)["Size"]
    return BuiltImage(
        target.name, target.tags, image, size, counts["error"], counts["warning"], counts["waived"]
    )


def _remove_if_untagged(docker: Docker, image: str) -> None:
    """Otherwise each rebuild would leave its predecessor on the disk."""
    found = docker.inspect_image(image)
    if found and not found.get("RepoTags") and not found.get("RepoDigests"):
        docker.run("image", "rm", image, check=False)
