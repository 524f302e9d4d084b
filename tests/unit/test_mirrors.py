"""The host's index settings reach uv on the host, and pip and uv in a build step."""

import os
import shutil
import ssl
import subprocess
import sys
from types import SimpleNamespace

import pytest
import uv

from bakeproof.core.errors import BakeproofError
from bakeproof.host.requirements import reader
from bakeproof.host.requirements.indexes import Indexes
from bakeproof.host.tools import network
from bakeproof.host.tools.uv_client import run_uv
from bakeproof.install import wheels
from support.cli import REPOSITORY
from support.dists import Venv
from support.index import add_wheel, serve_index

WITH_NETWORK = REPOSITORY / "dockerfiles/tools/bin/with-network"
ENGINE = SimpleNamespace(run=lambda *_, **__: SimpleNamespace(returncode=0))


@pytest.fixture
def pip_settings(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("PIP_", "UV_", "PACKAGE_INDEX")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    monkeypatch.setenv("BAKEPROOF_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("UV_NO_CACHE", "1")
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    return tmp_path / "pip.conf"


def in_a_step(*command):
    env = {"PATH": os.defpath, "PACKAGE_INDEX": network.bake_variables(ENGINE)["PACKAGE_INDEX"]}
    return subprocess.run([WITH_NETWORK, *command], env=env, capture_output=True, text=True)


def test_pip_is_told_to_trust_an_http_index(pip_settings):
    index = "http://bob:pw@mirror.invalid:8081/simple"
    pip_settings.write_text(f"[global]\nindex-url = {index}\ntrusted-host = mirror.invalid\n")
    shown = in_a_step("sh", "-c", 'echo "$PIP_INDEX_URL" "$PIP_TRUSTED_HOST"').stdout
    assert shown.split() == [index, "mirror.invalid:8081"]


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_an_unknown_certificate_is_taken_only_from_a_trusted_host(pip_settings, tmp_path):
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key -out cert"
    subprocess.run(make.split(), cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    wheel = add_wheel(tmp_path / "index", "lib", "1.0")
    (tmp_path / "wanted").write_text("lib")
    resolve = ["pip", "compile", f"--python={sys.executable}", str(tmp_path / "wanted")]
    indexes = Indexes(reader.read(tmp_path / "wanted"))
    with serve_index(tmp_path / "index", tls=tls) as url:
        pip_settings.write_text(f"[global]\nindex-url = {url}\n")
        assert run_uv(resolve, str(tmp_path))
        with pytest.raises(BakeproofError, match="certificate"):
            indexes.fetch(f"{url}/lib/{wheel.name}")

        pip_settings.write_text(f"[install]\nindex-url = {url}\ntrusted-host = a\n  127.0.0.1\n")
        assert run_uv(resolve, str(tmp_path)) is None
        assert indexes.fetch(f"{url}/lib/{wheel.name}").read_bytes() == wheel.read_bytes()
        assert "lib==1.0" in in_a_step(uv.find_uv_bin(), "--no-config", *resolve).stdout


def test_a_password_that_breaks_its_url_is_not_printed(pip_settings, monkeypatch, tmp_path, capfd):
    index = "http://bob:made/up-99@127.0.0.1:1/simple"
    step = subprocess.run([WITH_NETWORK, "true"], env={"PACKAGE_INDEX": index})
    monkeypatch.setenv("UV_DEFAULT_INDEX", index)
    monkeypatch.setenv("PATH", os.path.dirname(uv.find_uv_bin()))
    with pytest.raises(BakeproofError, match="is not a URL"):
        network.package_index()
    (tmp_path / "pins").write_text(f"lib==1.0 --hash=sha256:{'0' * 64}")
    with pytest.raises(BakeproofError, match="couldn't install"):
        wheels.install(str(Venv(tmp_path / "venv").python), tmp_path / "pins")
    printed = capfd.readouterr().err
    assert step.returncode == 2
    assert "***" in printed and "made" not in printed


def test_unreadable_pip_settings_are_named_and_not_quoted(pip_settings):
    pip_settings.write_text("index-url = made-up")
    with pytest.raises(BakeproofError, match=r"pip\.conf") as refusal:
        network.package_index()
    assert "made-up" not in refusal.value.message
