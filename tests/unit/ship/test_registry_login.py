"""Logins, where Docker keeps them and as they are lent."""

import base64
import json
import os
from pathlib import Path

import pytest

from bakeproof.core.errors import BakeproofError
from bakeproof.host.docker.client import Docker
from bakeproof.host.publish.login import TOKEN_USER, Login, logged_in, stored_login

WRITER = Login("writer", "pa:ss wörd")


def client_with(folder, config):
    (folder / "config.json").write_text(config if isinstance(config, str) else json.dumps(config))
    path = f"{folder}{os.pathsep}{os.environ['PATH']}"
    return Docker({"DOCKER_CONFIG": str(folder), "PATH": path})


@pytest.mark.parametrize(
    ("key", "host"),
    [
        ("r.example:5000", "r.example:5000"),
        ("https://r.example/v1/", "r.example"),
        ("https://index.docker.io/v1/", "docker.io"),
    ],
)
def test_stored_login_is_found_for_its_own_host_only(tmp_path, key, host):
    docker = client_with(tmp_path, {"auths": {key: {"auth": WRITER.basic}}})
    assert stored_login(docker, host) == WRITER
    assert stored_login(docker, "r.example.org") is None


def test_a_credential_helper_is_asked(tmp_path):
    helper = tmp_path / "docker-credential-tests"
    helper.write_text(
        '#!/bin/sh\n[ "$(cat)" = r.example ] && echo \'{"Username": "u", "Secret": "s"}\'\n'
    )
    helper.chmod(0o755)
    docker = client_with(tmp_path, {"credsStore": "tests", "credHelpers": {"x.example": "absent"}})
    assert stored_login(docker, "r.example") == Login("u", "s")
    assert stored_login(docker, "other.example") is None
    with pytest.raises(BakeproofError, match="docker-credential-absent, which is not on the PATH"):
        stored_login(docker, "x.example")


@pytest.mark.parametrize(
    "config", ["{", {"auths": {"r.example": {"auth": base64.b64encode(b"hunter2").decode()}}}]
)
def test_a_damaged_configuration_is_named(tmp_path, config):
    with pytest.raises(BakeproofError, match=r"config\.json") as refusal:
        stored_login(client_with(tmp_path, config), "r.example")
    assert "hunter2" not in refusal.value.message


@pytest.mark.parametrize("login", [WRITER, Login(TOKEN_USER, "refresh-me")])
def test_a_lent_login_is_in_no_file(tmp_path, login):
    docker = client_with(tmp_path, {"currentContext": "remote"})
    with logged_in(docker, "r.example", login) as lent:
        folder = Path(lent.env["DOCKER_CONFIG"])
        assert stored_login(lent, "r.example") == login
        assert stored_login(lent, "other.example") is None
        assert {file.name: json.loads(file.read_text()) for file in folder.iterdir()} == {
            "config.json": {"credHelpers": {"r.example": "bakeproof"}, "currentContext": "remote"}
        }
    assert not folder.exists()
    assert stored_login(docker, "r.example") is None
