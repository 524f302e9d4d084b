"""Manifests, blobs and tags in one repository. Layers are left to `docker push`."""

import hashlib
import json
import re
from dataclasses import dataclass
from typing import Any

from bakeproof.core.errors import BakeproofError
from bakeproof.host.publish.destination import Destination
from bakeproof.host.publish.login import Login
from bakeproof.host.publish.session import Reply, Session

INDEX = "application/vnd.oci.image.index.v1+json"
MANIFEST = "application/vnd.oci.image.manifest.v1+json"
CONFIG = "application/vnd.oci.image.config.v1+json"
_READABLE = (
    INDEX,
    MANIFEST,
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.docker.distribution.manifest.v2+json",
)

Descriptor = dict[str, Any]


def encode(document: Any) -> bytes:
    """Equal documents give equal bytes, and so equal digests."""
    return json.dumps(document, sort_keys=True, separators=(",", ":")).encode()


def digest_of(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


@dataclass(frozen=True)
class Manifest:
    """An image's manifest or an index of them, with the bytes that its digest is taken over."""

    content: bytes

    @classmethod
    def of(cls, media_type: str, **fields: Any) -> "Manifest":
        return cls(encode({"schemaVersion": 2, "mediaType": media_type, **fields}))

    @property
    def document(self) -> dict[str, Any]:
        return dict(json.loads(self.content))

    @property
    def digest(self) -> str:
        return digest_of(self.content)

    @property
    def annotations(self) -> dict[str, str]:
        return dict(self.document.get("annotations") or {})

    @property
    def entries(self) -> list[Descriptor]:
        return list(self.document.get("manifests") or [])

    @property
    def images(self) -> dict[str, str]:
        """The digest of each platform's image in an index. Attestations have no platform."""
        found = {
            platform_name(entry.get("platform", {})): entry["digest"] for entry in self.entries
        }
        return {name: digest for name, digest in found.items() if "unknown" not in name}

    @property
    def descriptor(self) -> Descriptor:
        media_type = self.document.get("mediaType") or (INDEX if self.entries else MANIFEST)
        return {"mediaType": media_type, "digest": self.digest, "size": len(self.content)}


def platform_name(platform: dict[str, Any]) -> str:
    return f"{platform.get('os', 'unknown')}/{platform.get('architecture', 'unknown')}"


class Repository:
    def __init__(self, destination: Destination, login: Login | None, insecure: bool) -> None:
        self.name = destination.repository
        self._session = Session(destination, login, insecure)

    def tags(self) -> list[str]:
        found: list[str] = []
        page: str | None = "tags/list?n=1000"
        while page:
            reply = self._session.request("GET", page)
            if reply.status == 404:
                break
            found += self._json(reply).get("tags") or []
            link = re.match(r"<([^>]+)>", reply.headers.get("Link", ""))
            page = link[1] if link else None
        return found

    def manifest(self, reference: str) -> Manifest | None:
        accept = {"Accept": ", ".join(_READABLE)}
        reply = self._session.request("GET", f"manifests/{reference}", headers=accept)
        if reply.status == 404:
            return None
        self._json(reply)
        return Manifest(self._verified(reference, reply.body))

    def json_blob(self, digest: str) -> dict[str, Any]:
        reply = self._must("GET", f"blobs/{digest}")
        self._verified(digest, reply.body)
        return self._json(reply)

    def put_manifest(self, manifest: Manifest, tag: str | None = None) -> None:
        media_type = manifest.descriptor["mediaType"]
        self._must("PUT", f"manifests/{tag or manifest.digest}", manifest.content, media_type)

    def put_blob(self, content: bytes, media_type: str) -> Descriptor:
        digest = digest_of(content)
        if self._session.request("HEAD", f"blobs/{digest}").status == 404:
            upload = self._must("POST", "blobs/uploads/", b"").headers.get("Location", "")
            self._must("PUT", f"{upload}{'&' if '?' in upload else '?'}digest={digest}", content)
        return {"mediaType": media_type, "digest": digest, "size": len(content)}

    def _must(
        self,
        method: str,
        location: str,
        body: bytes | None = None,
        media_type: str = "application/octet-stream",
    ) -> Reply:
        reply = self._session.request(method, location, body, {"Content-Type": media_type})
        if reply.status == 404:
            raise BakeproofError(
                f"{self.name} answered {method} {location.partition('?')[0]} with 404",
                fix="some registries need the repository to be created first",
            )
        return reply

    def _json(self, reply: Reply) -> dict[str, Any]:
        try:
            return dict(json.loads(reply.body))
        except (ValueError, TypeError):
            raise BakeproofError(
                f"{self.name} does not answer as an image registry does",
                fix="check the address, and any proxy on the way",
            ) from None

    def _verified(self, reference: str, content: bytes) -> bytes:
        if reference.startswith("sha256:") and digest_of(content) != reference:
            raise BakeproofError(f"{self.name} sent other content than {reference}")
        return content
