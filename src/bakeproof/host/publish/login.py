"""Finds a registry login where Docker keeps it, and lends one to `docker push`."""

import base64
import json
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bakeproof.core.errors import BakeproofError
from bakeproof.host.docker.client import Docker
from bakeproof.host.publish.destination import DOCKER_HUB

# Docker's credential helpers give this user name when the secret is an OAuth refresh token.
TOKEN_USER = "<token>"


@dataclass(frozen=True)
class Login:
    user: str
    secret: str = field(repr=False)

    @property
    def basic(self) -> str:
        return base64.b64encode(f"{self.user}:{self.secret}".encode()).decode()


def stored_login(docker: Docker, host: str) -> Login | None:
    """What `docker login HOST` saved, in the client's configuration or a credential helper."""
    file = _config_dir(docker) / "config.json"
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
    theirs = _config_dir(docker)
    config = {
        "auths": {_server_key(host): {"auth": login.basic}},
        "currentContext": _read_config(theirs / "config.json").get("currentContext", ""),
    }
    with tempfile.TemporaryDirectory(prefix="bakeproof-login-") as folder:
        Path(folder, "config.json").write_text(json.dumps(config))
        if (theirs / "contexts").exists():
            Path(folder, "contexts").symlink_to((theirs / "contexts").resolve())
        yield Docker({**docker.settings, "DOCKER_CONFIG": folder})


def _config_dir(docker: Docker) -> Path:
    return Path(docker.env.get("DOCKER_CONFIG") or Path.home() / ".docker")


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
