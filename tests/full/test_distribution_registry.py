"""The other tests' registry is lenient. This one is the code that Harbor and GitLab run."""

import json
import socket
import subprocess
import time

import bcrypt
import pytest

from bakeproof.host.tools import apt, programs
from support.cli import bakeproof
from support.registry import free_port
from support.ship_images import KEPT, Images, distribution, report

pytestmark = pytest.mark.skipif(apt.mirror() is None, reason="needs a Debian mirror")
PASSWORD = "corr3ct:horse ünï"


@pytest.fixture
def address(tmp_path):
    port, users = free_port(), tmp_path / "htpasswd"
    users.write_bytes(b"publisher:" + bcrypt.hashpw(PASSWORD.encode(), bcrypt.gensalt(rounds=4)))
    configuration = {
        "version": "0.1",
        "log": {"level": "error"},
        "storage": {"filesystem": {"rootdirectory": str(tmp_path / "storage")}},
        "http": {"addr": f"127.0.0.1:{port}"},
        "auth": {"htpasswd": {"realm": "tests", "path": str(users)}},
    }
    (tmp_path / "registry.yml").write_text(json.dumps(configuration))
    command = [programs.debian_program("docker-registry"), "serve", tmp_path / "registry.yml"]
    # Any REGISTRY_* variable would override the configuration.
    with subprocess.Popen(command, env={}) as server, socket.socket() as probe:
        while probe.connect_ex(("127.0.0.1", port)):
            assert server.poll() is None
            time.sleep(0.05)
        yield f"127.0.0.1:{port}"
        server.kill()


def test_two_architectures_are_released_once(docker, address, tmp_path, request):
    images = Images(docker, tmp_path)
    request.addfinalizer(images.clear)
    files = distribution("tiny", "1.0") | {f"{KEPT}/contract.toml": ""}
    built = [
        images.build("scratch", files, report=report(), options=[f"--platform=linux/{name}"])
        for name in ("amd64", "arm64")
    ]
    options = [f"--to={address}/vllm", "--username=publisher", "--password-stdin", "--format=json"]
    releases = []
    for _ in range(2):
        result = bakeproof("publish", *built, *options, input=PASSWORD)
        assert result.returncode == 0, result.stderr
        releases += json.loads(result.stdout)["releases"]
    first, second = releases
    assert list(first["images"]) == ["linux/amd64", "linux/arm64"]
    assert (second["revision"], second["previous"]) == ("v1-r1", first["digest"])
    assert not second["moved"]
