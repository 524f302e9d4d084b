"""A real image registry on loopback: Debian's docker-registry."""

import base64
import json
import socket
import subprocess
import time
import urllib.error
import urllib.request
from pathlib import Path

import bcrypt

from bakeproof.host.tools import programs

MANIFEST_TYPES = (
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.docker.distribution.manifest.v2+json",
)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Registry:
    """`with Registry(folder) as registry:` serves `registry.address` until the block ends.

    With a password, it admits only `registry.user`. `kill()` and `start()` keep the address and
    everything that was stored.
    """

    user = "publisher"

    def __init__(self, directory, password=None):
        self.directory = Path(directory)
        self.password = password
        self.address = f"127.0.0.1:{free_port()}"
        self.log = self.directory / "registry.log"
        self._process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.kill()

    def start(self):
        self.directory.mkdir(parents=True, exist_ok=True)
        program = programs.debian_tree("docker-registry") / "usr/bin/docker-registry"
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                [program, "serve", self._write_configuration()],
                env={},  # any REGISTRY_* variable would override the configuration
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        deadline = time.monotonic() + 30
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                self.get("")
                return
            except OSError:
                time.sleep(0.05)
        self.kill()
        raise RuntimeError(f"the registry did not start:\n{self.log.read_text()}")

    def kill(self):
        if self._process is not None:
            self._process.kill()
            self._process.wait()

    def restart(self, password):
        self.kill()
        self.password = password
        self.start()

    def get(self, path):
        """The headers and body of `/v2/PATH`, or None if there is no such thing."""
        headers = {"Accept": ", ".join(MANIFEST_TYPES)}
        if self.password is not None:
            login = base64.b64encode(f"{self.user}:{self.password}".encode()).decode()
            headers["Authorization"] = f"Basic {login}"
        request = urllib.request.Request(f"http://{self.address}/v2/{path}", headers=headers)
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(request, timeout=30) as response:
                return response.headers, response.read()
        except urllib.error.HTTPError as error:
            error.close()
            if error.code == 404:
                return None
            raise

    def tags(self, repository):
        """Each tag of a repository, with the digest that it points at."""
        listing = self.get(f"{repository}/tags/list")
        names = (json.loads(listing[1])["tags"] or []) if listing else []
        return {
            name: self.get(f"{repository}/manifests/{name}")[0]["Docker-Content-Digest"]
            for name in sorted(names)
        }

    def manifest(self, repository, reference):
        return json.loads(self.get(f"{repository}/manifests/{reference}")[1])

    def blob(self, repository, digest):
        return self.get(f"{repository}/blobs/{digest}")[1]

    def _write_configuration(self):
        configuration = {
            "version": "0.1",
            "log": {"level": "warn"},
            "storage": {"filesystem": {"rootdirectory": str(self.directory / "storage")}},
            "http": {"addr": self.address, "secret": "the same after a restart"},
        }
        if self.password is not None:
            users = self.directory / "htpasswd"
            hashed = bcrypt.hashpw(self.password.encode(), bcrypt.gensalt(rounds=4)).decode()
            users.write_text(f"{self.user}:{hashed}\n")
            configuration["auth"] = {"htpasswd": {"realm": "tests", "path": str(users)}}
        file = self.directory / "registry.yml"
        file.write_text(json.dumps(configuration))  # JSON is YAML
        return file
