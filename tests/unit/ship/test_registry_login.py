"""Token logins, as hosted registries use. The loopback registry knows only passwords."""

import base64
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

from bakeproof.core.errors import BakeproofError
from bakeproof.host.docker.client import Docker
from bakeproof.host.publish.destination import parse_destination
from bakeproof.host.publish.login import TOKEN_USER, Login, logged_in, stored_login
from bakeproof.host.publish.repository import Repository, digest_of

WRITER = Login("writer", "pa:ss wörd")
READER = Login("reader", "read-only")
BLOB = b'{"os": "linux"}'


class TokenRegistry(BaseHTTPRequestHandler):
    def handle(self):
        # The client tries TLS first. Hang up on that, as a plain HTTP registry does.
        if self.rfile.peek(1)[:1].isalpha():
            super().handle()

    def log_message(self, *args):
        pass

    def reply(self, status, body=b"", **headers):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(content)}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(content)

    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        if form["refresh_token"] == ["refresh-me"]:
            return self.reply(200, {"access_token": self.server.token})
        return self.reply(400)

    def do_GET(self):
        url, sent = urlsplit(self.path), self.headers.get("Authorization")
        if url.path == "/token":
            assert parse_qs(url.query)["scope"] == ["repository:team/vllm:pull,push"]
            tokens = {f"Basic {WRITER.basic}": self.server.token, f"Basic {READER.basic}": "weak"}
            if sent in tokens:
                return self.reply(200, {"token": tokens[sent]})
            return self.reply(401, {"errors": [{"message": f"bad login {sent}"}]})
        if url.path == "/store":
            return self.reply(400) if sent else self.reply(200, BLOB)
        if sent != f"Bearer {self.server.token}":
            challenge = f'Bearer realm="http://{self.headers["Host"]}/token",service="tests"'
            denied = {"errors": [{"message": f"no rights for {READER.secret}"}]}
            return self.reply(401, denied, WWW_Authenticate=challenge)
        if "/blobs/" in url.path:
            return self.reply(307, Location="/store")
        if "last=a" in url.query:
            return self.reply(200, {"tags": ["b"]})
        return self.reply(200, {"tags": ["a"]}, Link=f'<{url.path}?last=a>; rel="next"')


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), TokenRegistry) as server:
        server.token = "first"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def repository(server, login):
    destination = parse_destination(f"127.0.0.1:{server.server_port}/team/vllm:x")
    return Repository(destination, login, insecure=False)


@pytest.mark.parametrize("login", [WRITER, Login(TOKEN_USER, "refresh-me")])
def test_every_page_of_tags_is_read_and_an_expired_token_is_renewed(server, login):
    client = repository(server, login)
    assert client.tags() == ["a", "b"]
    server.token = "second"
    assert client.tags() == ["a", "b"]


def test_a_redirect_gets_no_login_and_its_content_is_verified(server):
    client = repository(server, WRITER)
    assert client.json_blob(digest_of(BLOB)) == {"os": "linux"}
    with pytest.raises(BakeproofError, match="sent other content"):
        client.json_blob(digest_of(b"something else"))


@pytest.mark.parametrize(
    ("login", "reason"),
    [
        (None, "needs a login"),
        (Login("writer", "mistyped"), "wrong password or token for user writer"),
        (Login(TOKEN_USER, "expired"), "wrong password or token"),
        (READER, r"reader may not push to .*team/vllm: no rights for \*\*\*"),
    ],
)
def test_refusals_are_told_apart_and_hold_no_secret(server, login, reason):
    with pytest.raises(BakeproofError, match=reason) as refusal:
        repository(server, login).tags()
    if login:
        said = f"{refusal.value.message} {refusal.value.fix} {login!r}"
        assert login.secret not in said
        assert login.basic not in said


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


def test_a_lent_login_is_private_and_gone_afterwards(tmp_path):
    docker = client_with(tmp_path, {"currentContext": "remote"})
    with logged_in(docker, "r.example", WRITER) as lent:
        folder = Path(lent.env["DOCKER_CONFIG"])
        assert stored_login(lent, "r.example") == WRITER
        assert json.loads((folder / "config.json").read_text())["currentContext"] == "remote"
        assert folder.stat().st_mode & 0o077 == 0
    assert not folder.exists()
    assert stored_login(docker, "r.example") is None
