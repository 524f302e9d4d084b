"""A small installed package, its upstream repository, and patches made with real git and diff."""

import base64
import contextlib
import hashlib
import io
import os
import shutil
import subprocess
import zipfile
from pathlib import Path
from types import SimpleNamespace

from bakeproof.cli.main import main
from support.dists import Venv, install, write_files

CORE = '''\
"""The demo's core."""

LIMIT = 10


def total(values):
    result = 0
    for value in values:
        result -= value

    return result


def describe():
    return "demo"


def first():
    return 1


def last():
    return 9
'''
FIXED_CORE = CORE.replace("result -= value", "result += value")
FILES = {
    "demo/__init__.py": "",
    "demo/core.py": CORE,
    "demo/old.py": "".join(f"OLD_{n} = {n}\n" for n in range(12)),
}
PROOF = 'from demo.core import total\nassert total([1, 2]) == 3, "the total is wrong"\n'


def git(folder, *args):
    settings = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_SYSTEM": os.devnull}
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    result = subprocess.run(
        ["git", *identity, *args], cwd=folder, env=os.environ | settings, capture_output=True
    )
    assert result.returncode in (0, 1), result.stderr
    return result.stdout


def diff(folder, *args):
    result = subprocess.run(["diff", *map(str, args)], cwd=folder, capture_output=True)
    assert result.returncode == 1, result.stderr
    return result.stdout


def change(folder, files):
    """Write {name: content}, where None deletes the file."""
    for name, content in files.items():
        Path(folder, name).unlink(missing_ok=True)
        if content is not None:
            write_files(folder, {name: content if isinstance(content, bytes) else content.encode()})


def snapshot(folder):
    """Every entry below a folder, with its mode and content."""
    return {
        str(path.relative_to(folder)): (path.lstat().st_mode, path.is_file() and path.read_bytes())
        for path in Path(folder).rglob("*")
        if not path.is_symlink()
    }


def run_patch(*args):
    """`bakeproof patch ARGS` in this process, which is ten times quicker than starting one."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main(["patch", *map(str, args)])
    return SimpleNamespace(returncode=status, stdout=out.getvalue(), stderr=err.getvalue())


class Project:
    def __init__(self, folder, version="1.0", files=FILES):
        self.folder = folder
        self.venv = Venv(folder / "venv")
        self.site = self.venv.site
        self.info = install(self.site, "demo", version, files) if files else None
        self.patches = folder / "patches"
        (self.patches / "demo").mkdir(parents=True)

    def trees(self, after, before=FILES):
        """Folders a and b: the files `before`, and those changed by `after`."""
        for name, changes in (("a", {}), ("b", after)):
            shutil.rmtree(self.folder / name, ignore_errors=True)
            (self.folder / name).mkdir()
            change(self.folder / name, before | changes)

    def diff(self, after, before=FILES):
        self.trees(after, before)
        return diff(self.folder, "-ruN", "a", "b")

    def save(self, name, content, header="", distribution="demo"):
        write_files(self.patches / distribution, {name: header.encode() + content})

    def add(self, name, after, before=FILES, header=""):
        self.save(name, self.diff(after, before), header)

    def apply(self, *options):
        return run_patch("apply", "--patches", self.patches, "--python", self.venv.python, *options)

    def applied(self, *options):
        result = self.apply(*options)
        assert result.returncode == 0, result.stderr
        return result

    def refused(self, status, *options):
        """The error of an `apply` that must fail and leave every byte as it was."""
        before = snapshot(self.folder)
        result = self.apply(*options)
        assert result.returncode == status, result.stderr
        assert snapshot(self.folder) == before
        return result.stderr

    def read(self, name="demo/core.py"):
        return (self.site / name).read_bytes().decode()

    def sources(self):
        files = (path for path in (self.site / "demo").rglob("*") if path.is_file())
        return {str(path.relative_to(self.site)): path.read_bytes().decode() for path in files}


def publish(index, version, files):
    """Add a wheel of demo to a package index in a folder, and return the index's URL."""
    info = f"demo-{version}.dist-info"
    files = files | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: demo\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    page = index / "demo"
    page.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(page / f"demo-{version}-py3-none-any.whl", "w") as wheel:
        rows = [f"{info}/RECORD,,\n"]
        for name, text in files.items():
            wheel.writestr(name, text)
            digest = base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest())
            rows.append(f"{name},sha256={digest.decode().rstrip('=')},{len(text)}\n")
        wheel.writestr(f"{info}/RECORD", "".join(rows))
    links = (f'<a href="{path.name}">{path.name}</a>' for path in page.glob("*.whl"))
    (page / "index.html").write_text("\n".join(links))
    return index.as_uri()
