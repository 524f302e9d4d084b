"""Finds a registry login where Docker keeps it, and lends it to `docker push` and crane."""

import base64
import json
import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bakeproof.core.errors import BakeproofError
from bakeproof.core.escape import keep_secret
from bakeproof.host.docker.client import Docker
from bakeproof.host.publish.destination import DOCKER_HUB
from bakeproof.host.tools.programs import made_once

# Docker's credential helpers give this user name when the secret is an OAuth refresh token.
TOKEN_USER = "<token>"
_HELPER_SCRIPT = '#!/bin/sh\nprintf %s "$BAKEPROOF_LENT_LOGIN"\n'


@dataclass(frozen=True)
class Login:
    user: str
    secret: str = field(repr=False)

    def __post_init__(self) -> None:
        # A registry's error may repeat what it was sent.
        keep_secret(self.secret)
        keep_secret(self.basic)

    @property
    def basic(self) -> str:
        return base64.b64encode(f"{self.user}:{self.secret}".encode()).decode()


def stored_login(docker: Docker, host: str) -> Login | None:
    """What `docker login HOST` saved, in the client's configuration or a credential helper."""
    file = _config_dir(docker.env) / "config.json"
    config = _read_config(file)
    server = _server_key(host)
    try:
        if helper := (config.get("credHelpers") or {}).get(server) or config.get("credsStore"):
            return _ask_helper(docker, helper, server)
        for key, entry in (config.get("auths") or {}).items():
            if key == server or key.split("://")[-1].split("/")[0] == host:
                return _login_in(entry)
    except (ValueError, KeyError, TypeError, AttributeError):
        raise BakeproofError(
            f"the login for {host} in {file} is malformed", fix=f"run `docker login {host}` again"
        ) from None
    return None


@contextmanager
def logged_in(docker: Docker, host: str, login: Login | None) -> Iterator[Docker]:
    """A client that uses `login` for `host`, and leaves the user's own configuration alone."""
    if login is None:
        yield docker
        return
    with tempfile.TemporaryDirectory(prefix="bakeproof-docker-") as folder:
        yield Docker({**docker.settings, **lend_login(Path(folder), docker.env, host, login)})


def lend_login(
    folder: Path, env: Mapping[str, str], host: str, login: Login | None
) -> dict[str, str]:
    """Makes `folder` a Docker configuration with that login alone, and gives its variables.

    A credential helper repeats the login from the environment. So it is never on the disk, and
    not even SIGKILL can leave it behind.
    """
    theirs = _config_dir(env)
    config = {
        "credHelpers": {_server_key(host): "bakeproof"} if login else {},
        "currentContext": _read_config(theirs / "config.json").get("currentContext", ""),
    }
    (folder / "config.json").write_text(json.dumps(config))
    if (theirs / "contexts").exists():
        (folder / "contexts").symlink_to((theirs / "contexts").resolve())
    # Docker would prefer a login in DOCKER_AUTH_CONFIG to the helper's.
    variables = {"DOCKER_CONFIG": str(folder), "DOCKER_AUTH_CONFIG": ""}
    if login:
        helpers = made_once("writing a credential helper", "credential-helper-1", _write_helper)
        variables["PATH"] = f"{helpers}{os.pathsep}{env['PATH']}"
        answer = {"Username": login.user, "Secret": login.secret}
        variables["BAKEPROOF_LENT_LOGIN"] = json.dumps(answer)
    return variables


def _write_helper(folder: Path) -> None:
    helper = folder / "docker-credential-bakeproof"
    helper.write_text(_HELPER_SCRIPT)
    helper.chmod(0o755)


def _config_dir(env: Mapping[str, str]) -> Path:
    return Path(env.get("DOCKER_CONFIG") or Path.home() / ".docker")


def _server_key(host: str) -> str:
    return "https://index.docker.io/v1/" if host == DOCKER_HUB else host


def _read_config(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_bytes().strip() or b"{}"))
    except FileNotFoundError:
        return {}
    except (ValueError, TypeError):
        raise BakeproofError(f"{file} is not a JSON object", fix="mend or delete it") from None


def _login_in(entry: dict[str, str]) -> Login | None:
    if entry.get("identitytoken"):
        return Login(TOKEN_USER, entry["identitytoken"])
    if entry.get("auth"):
        user, secret = base64.b64decode(entry["auth"], validate=True).decode().split(":", 1)
        return Login(user, secret)
    return Login(entry["username"], entry["password"]) if entry.get("username") else None


def _ask_helper(docker: Docker, helper: str, server: str) -> Login | None:
    program = f"docker-credential-{helper}"
    try:
        result = subprocess.run(
            [program, "get"], input=server, env=docker.env, capture_output=True, text=True
        )
    except FileNotFoundError:
        raise BakeproofError(
            f"Docker's configuration keeps logins in {program}, which is not on the PATH",
            fix="install it, or pass --username and --password-stdin",
        ) from None
    if result.returncode:
        return None
    answer = json.loads(result.stdout)
    return Login(answer["Username"], answer["Secret"]) if answer["Secret"] else None
