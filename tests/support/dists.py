"""Builds small Python environments on disk, as an installer would leave them."""

import os
import subprocess
import sys
import textwrap
import venv
from pathlib import Path

from bakeproof.core.rootfs import Root
from bakeproof.pyenv.environment import PythonEnv
from bakeproof.pyenv.record import file_digest


def write_files(folder, files):
    """Write {relative path: text or bytes}. Text is dedented."""
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(
            content if isinstance(content, bytes) else textwrap.dedent(content).encode()
        )


def install(site, name, version="1.0", files=None, *, requires=(), extras=(), metadata=None):
    """Write a distribution's files and a true dist-info into `site`, and return the dist-info.

    `metadata` holds further dist-info files, such as {"entry_points.txt": ...}.
    """
    info = f"{name.replace('-', '_')}-{version}.dist-info"
    headers = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    headers += [f"Provides-Extra: {extra}" for extra in extras]
    headers += [f"Requires-Dist: {requirement}" for requirement in requires]
    own = {"METADATA": "\n".join(headers) + "\n", "INSTALLER": "pip\n", **(metadata or {})}
    files = {**(files or {}), **{f"{info}/{file}": text for file, text in own.items()}}
    write_files(site, files)
    rows = [f"{f},{file_digest(Path(site, f))},{Path(site, f).stat().st_size}" for f in files]
    Path(site, info, "RECORD").write_text("\n".join([*rows, f"{info}/RECORD,,", ""]))
    return Path(site, info)


def install_editable(site, name, version, checkout, files, **options):
    """Write `files` into `checkout`, and point `site` at it with a .pth file."""
    write_files(checkout, files)
    origin = f'{{"url": "file://{checkout}", "dir_info": {{"editable": true}}}}'
    metadata = {"direct_url.json": origin, **options.pop("metadata", {})}
    pth = {f"__editable__.{name}-{version}.pth": f"{checkout}\n"}
    return install(site, name, version, pth, metadata=metadata, **options)


class Venv:
    """A real, empty virtual environment of the running Python, which takes milliseconds."""

    def __init__(self, prefix, **options):
        venv.create(prefix, symlinks=True, **options)
        self.prefix = Path(prefix).resolve()
        self.python = self.prefix / "bin/python"
        self.site = self.prefix / "lib/python{}.{}/site-packages".format(*sys.version_info)
        self.env = {"PATH": f"{self.prefix}/bin:{os.defpath}", "HOME": str(self.prefix)}

    def install(self, name, version="1.0", files=None, **options):
        return install(self.site, name, version, files, **options)

    def run(self, code):
        command = [self.python, "-B", "-c", textwrap.dedent(code)]
        return subprocess.run(
            command, env=self.env, cwd=self.prefix, capture_output=True, text=True, timeout=60
        )

    def discover(self):
        """A fresh static view of it."""
        return PythonEnv.discover(Root("/"), self.env)


def fake_python(directory, version="3.12", prefix="/usr/local"):
    """Lay out a Python that can't run under a root folder, and return its site-packages."""
    home = Path(directory, prefix.lstrip("/"))
    write_files(home, {f"bin/python{version}": "", f"lib/python{version}/os.py": ""})
    (home / f"bin/python{version}").chmod(0o755)
    (home / "bin/python3").symlink_to(f"python{version}")
    site = home / f"lib/python{version}/site-packages"
    site.mkdir()
    return site
