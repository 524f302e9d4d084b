"""Stores an image's SBOM the way BuildKit stores an attestation.

It then travels with the index when a release is mirrored, and `docker buildx imagetools inspect`
reads it.
"""

from typing import Any

from bakeproof.host.publish.repository import (
    CONFIG,
    MANIFEST,
    Descriptor,
    Manifest,
    Repository,
    blob_descriptor,
    encode,
)

SPDX = "https://spdx.dev/Document"


def attach_sbom(repository: Repository, image: Manifest, sbom: dict[str, Any]) -> Descriptor:
    """Uploads the SBOM, and returns the entry that links it to `image` in an index."""
    subject = {"name": repository.name, "digest": {"sha256": image.digest.partition(":")[2]}}
    statement = {
        "_type": "https://in-toto.io/Statement/v0.1",
        "predicateType": SPDX,
        "subject": [subject],
        "predicate": sbom,
    }
    layer = blob_descriptor(encode(statement), "application/vnd.in-toto+json")
    no_platform = {"os": "unknown", "architecture": "unknown"}
    rootfs = {"type": "layers", "diff_ids": [layer["digest"]]}
    config = encode({**no_platform, "config": {}, "rootfs": rootfs})
    layer["annotations"] = {"in-toto.io/predicate-type": SPDX}
    manifest = Manifest.of(MANIFEST, config=blob_descriptor(config, CONFIG), layers=[layer])
    repository.put_manifest(manifest, blobs=[encode(statement), config])
    annotations = {
        "vnd.docker.reference.type": "attestation-manifest",
        "vnd.docker.reference.digest": image.digest,
    }
    return {**manifest.descriptor, "platform": no_platform, "annotations": annotations}
