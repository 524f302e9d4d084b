"""Makes an image's SBOM with syft, and stores it the way BuildKit stores an attestation.

It then travels with the index when a release is mirrored, and `docker buildx imagetools inspect`
reads it.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from bakeproof.core import architectures
from bakeproof.core.errors import BakeproofError
from bakeproof.core.text import human_size
from bakeproof.host.docker.client import Docker
from bakeproof.host.docker.scratch_container import scratch_container
from bakeproof.host.publish.candidate import Candidate
from bakeproof.host.publish.repository import (
    CONFIG,
    MANIFEST,
    Descriptor,
    Manifest,
    Repository,
    encode,
)
from bakeproof.host.tools import programs
from bakeproof.host.tools.state import progress

SPDX = "https://spdx.dev/Document"
_SETTINGS = {
    "SYFT_CHECK_FOR_APP_UPDATE": "false",
    # Packages only: with every file listed, the SBOM outgrows what registries and signers accept.
    "SYFT_FILE_METADATA_SELECTION": "none",
    "SYFT_RELATIONSHIPS_PACKAGE_FILE_OWNERSHIP": "false",
}
_MOUNTED_AT = "/.bakeproof-syft"


def make_sbom(docker: Docker, candidate: Candidate) -> dict[str, Any]:
    """An SPDX document."""
    syft = programs.ensure("syft")
    progress(f"making the SBOM of {candidate.name}")
    destination = candidate.destination
    options = ["--quiet", "--output=spdx-json", f"--source-name={destination.repository}"]
    options += [f"--source-version={destination.tag}"]
    architecture = architectures.of_this_machine()
    here = f"{sys.platform}/{architecture.docker}" if architecture else None
    text = _scan_inside(docker, candidate, syft, options) if candidate.platform == here else None
    return dict(json.loads(text or _scan_copy(docker, candidate, syft, options)))


def _scan_inside(
    docker: Docker, candidate: Candidate, syft: Path, options: list[str]
) -> str | None:
    """Scans in place, with no copy of the image. None where syft can't run in it."""
    settings = [f"--env={name}={value}" for name, value in _SETTINGS.items()]
    skipped = [f"--exclude=.{path}" for path in (_MOUNTED_AT, "/proc", "/sys", "/dev")]
    argv = [_MOUNTED_AT, "scan", "dir:/", "--override-default-catalogers=image", *skipped, *options]
    flags = ["--user=0", "--workdir=/", "--env=LD_PRELOAD=", *settings]
    with scratch_container(docker, candidate.image_id, argv, flags) as identifier:
        docker.run("cp", str(syft), f"{identifier}:{_MOUNTED_AT}")
        result = docker.run("start", "--attach", identifier, check=False)
    return None if result.returncode else result.stdout


def _scan_copy(docker: Docker, candidate: Candidate, syft: Path, options: list[str]) -> str:
    with tempfile.TemporaryDirectory(prefix="bakeproof-sbom-") as folder:
        # The saved archive, and the layers that syft unpacks from it.
        needed, free = 2 * candidate.size, shutil.disk_usage(folder).free
        if needed > free:
            raise BakeproofError(
                f"the SBOM of {candidate.name} needs {human_size(needed)} in "
                f"{tempfile.gettempdir()}, which has {human_size(free)}",
                fix="set TMPDIR, or publish on a Linux host of the image's architecture",
            )
        archive = f"{folder}/image.tar"
        docker.run("save", "--output", archive, candidate.image_id)
        result = subprocess.run(
            [str(syft), "scan", f"docker-archive:{archive}", *options],
            env={**docker.env, **_SETTINGS, "TMPDIR": folder},
            cwd=folder,
            capture_output=True,
            text=True,
        )
    if result.returncode:
        raise BakeproofError(f"syft failed on {candidate.name}: {result.stderr.strip()}")
    return result.stdout


def attach_sbom(repository: Repository, image: Manifest, sbom: dict[str, Any]) -> Descriptor:
    """Uploads the SBOM, and returns the entry that links it to `image` in an index."""
    subject = {"name": repository.name, "digest": {"sha256": image.digest.partition(":")[2]}}
    statement = {
        "_type": "https://in-toto.io/Statement/v0.1",
        "predicateType": SPDX,
        "subject": [subject],
        "predicate": sbom,
    }
    layer = repository.put_blob(encode(statement), "application/vnd.in-toto+json")
    no_platform = {"os": "unknown", "architecture": "unknown"}
    rootfs = {"type": "layers", "diff_ids": [layer["digest"]]}
    config = repository.put_blob(encode({**no_platform, "config": {}, "rootfs": rootfs}), CONFIG)
    layer["annotations"] = {"in-toto.io/predicate-type": SPDX}
    manifest = Manifest.of(MANIFEST, config=config, layers=[layer])
    repository.put_manifest(manifest)
    annotations = {
        "vnd.docker.reference.type": "attestation-manifest",
        "vnd.docker.reference.digest": image.digest,
    }
    return {**manifest.descriptor, "platform": no_platform, "annotations": annotations}
