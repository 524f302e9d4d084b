"""What a node with no layers waits for: a pull at 1 Gbit/s, and then Qwen3-8B's first answer.

The node is a new engine with containerd's store, which unpacks as a Kubernetes node does.
"""

import contextlib
import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from first_answer import first_answer
from models import QWEN_8B
from slow_link import gigabit_link

from bakeproof.host.docker import engine, private_engine
from bakeproof.host.docker.client import Docker
from bakeproof.host.publish.candidate import find_candidates
from bakeproof.host.publish.repository import Repository
from bakeproof.host.publish.stage import put_image
from bakeproof.host.publish.zstd_layers import export_as_zstd
from bakeproof.host.tools import programs, state


@dataclass(frozen=True)
class Pull:
    to_pull: float  # seconds
    to_answer: float
    size: int


def pull_as_gzip(docker: Docker, image: str) -> Pull:
    with _registry() as name:
        docker.run("tag", image, name)
        try:
            docker.run("push", name)
        finally:
            docker.run("image", "rm", name)
        return _pull(name)


def pull_as_zstd(docker: Docker, image: str) -> Pull:
    """The layers that `publish --compression zstd` makes, without its check and its SBOM."""
    with _registry() as name:
        (candidate,) = find_candidates(docker, [image], name, allow_trial=False)
        repository = Repository(candidate.destination, None, insecure=True)
        with tempfile.TemporaryDirectory() as folder:
            config, layers = export_as_zstd(docker, candidate, Path(folder))
            manifest = put_image(repository, candidate, config, layers, [*Path(folder).iterdir()])
        return _pull(f"{repository.name}@{manifest.digest}")


def _pull(name: str) -> Pull:
    command = [programs.ensure("crane"), "manifest", "--insecure", name]
    layers = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["layers"]
    registry, _, path = name.partition("/")
    with _new_engine() as node, gigabit_link(registry) as link:
        os.sync()
        start = time.monotonic()
        node.run("pull", f"{link}/{path}")
        to_pull = time.monotonic() - start
        first_answer(f"{link}/{path}", QWEN_8B, node)
        to_answer = time.monotonic() - start
    return Pull(to_pull, to_answer, sum(layer["size"] for layer in layers))


@contextlib.contextmanager
def _registry() -> Iterator[str]:
    """Gives a name for an image in it."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        host, port = free.getsockname()
    with tempfile.TemporaryDirectory(dir=state.home()) as storage:
        settings = {
            "version": "0.1",
            "log": {"level": "error", "accesslog": {"disabled": True}},
            "storage": {"filesystem": {"rootdirectory": storage}},
            "http": {"addr": f"{host}:{port}"},
        }
        Path(storage, "registry.yml").write_text(json.dumps(settings))
        command = [programs.debian_program("docker-registry"), "serve", f"{storage}/registry.yml"]
        with subprocess.Popen(command, env={}, stderr=subprocess.DEVNULL) as server:
            try:
                while server.poll() is None and not _listens(host, port):
                    time.sleep(0.1)
                yield f"{host}:{port}/bench/vllm:latest"
            finally:
                server.terminate()


def _listens(host: str, port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


@contextlib.contextmanager
def _new_engine() -> Iterator[Docker]:
    tools = state.home() / "tools"
    with (
        tempfile.TemporaryDirectory(dir=state.home()) as home,
        mock.patch.dict(os.environ, BAKEPROOF_HOME=home, BAKEPROOF_ENGINE_STORE="containerd"),
    ):
        Path(home, "tools").symlink_to(tools)
        try:
            yield engine.private()
        finally:
            private_engine.stop()
