"""How build steps reach packages: the host's mirrors, CA bundle and network."""

import configparser
import os
import sys
from pathlib import Path

from bakeproof.host.docker.client import Docker

_CA_VARIABLES = ("CA_BUNDLE", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "PIP_CERT")
_INDEX_VARIABLES = ("PACKAGE_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL")
_MIRROR_VARIABLES = ("PACKAGE_INDEX", "DEBIAN_MIRROR", "CONDA_CHANNEL")


def _first_set(names: tuple[str, ...]) -> str | None:
    return next((os.environ[name] for name in names if os.environ.get(name)), None)


def package_index() -> str | None:
    """The index that pip or uv on this host is set to use, if it isn't their default."""
    if index := _first_set(_INDEX_VARIABLES):
        return index
    settings = configparser.RawConfigParser(strict=False)
    user_config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    files: list[str | Path] = [
        "/etc/pip.conf",
        Path.home() / ".pip/pip.conf",
        user_config / "pip/pip.conf",
        Path(sys.prefix) / "pip.conf",
        os.environ.get("PIP_CONFIG_FILE", ""),
    ]
    try:
        settings.read(files)
    except configparser.Error:
        return None
    return settings.get("global", "index-url", fallback=None)


def bake_variables(docker: Docker) -> dict[str, str]:
    """The bake variables that this host's settings call for."""
    found = {name: os.environ.get(name) for name in (*_MIRROR_VARIABLES, "NETWORK")}
    found["PACKAGE_INDEX"] = package_index()
    found["CA_BUNDLE"] = _first_set(_CA_VARIABLES)
    if not found["NETWORK"] and docker.run("network", "inspect", "bridge", check=False).returncode:
        found["NETWORK"] = "host"
    return {name: value for name, value in found.items() if value}
