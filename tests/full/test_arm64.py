"""The aarch64 side of the CUDA lock, unpacked on this machine, takes the overlay and passes.

Nothing in the tree is run, so this shows what the static checks can see and no more.
"""

import json
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from bakeproof.elf.writer import write_library
from bakeproof.host.tools import apt, network, programs
from bakeproof.pyenv.record import update_record
from support.cli import REPOSITORY, bakeproof

RECIPE = REPOSITORY / "dockerfiles/cuda"
CONTRACT = f"--contract={RECIPE}/contract.toml"
PATCHES = f"--patches={REPOSITORY}/patches"
SITE = "opt/venv/lib/python3.13/site-packages"
ENV = ["--env=CUDA_HOME=/usr/local/cuda", "--env=LD_LIBRARY_PATH=/usr/local/nvidia/lib64"]


def extract_debian(root):
    """The recipe's packages. Their scripts would need emulation, so a few results are written."""
    listed = re.search(r" /run/apt-install ([^&]+)", (RECIPE / "Dockerfile").read_text())[1]
    packages = ["base-files", "dash", "coreutils", *listed.replace("\\", "").split()]
    command = [programs.debian_program("mmdebstrap"), "--variant=extract", "--architectures=arm64"]
    command += [f"--keyring={apt.KEYRING}", f"--include={','.join(packages)}", "--quiet"]
    subprocess.run([*command, apt.SUITE, root, f"deb {apt.mirror()} {apt.SUITE} main"], check=True)
    (root / "etc/passwd").write_text("root:x:0:0:root:/root:/bin/sh\n")
    (root / "usr/bin/cc").symlink_to("gcc")
    (root / "usr/bin/c++").symlink_to("g++")
    for name in ("blas", "lapack"):
        (root / f"usr/lib/aarch64-linux-gnu/lib{name}.so.3").symlink_to(f"{name}/lib{name}.so.3")


def unpack_wheels(root):
    venv = root / "opt/venv"
    command = [Path(sys.executable).with_name("uv"), "pip", "install", "--quiet", "--no-config"]
    command += ["--no-deps", "--require-hashes", "--only-binary=:all:", "--link-mode=hardlink"]
    command += ["--python-version=3.13", "--python-platform=aarch64-manylinux_2_40"]
    command += [f"--python={sys.executable}", f"--prefix={venv}", f"--cache-dir={root}.cache"]
    command += [f"--default-index={index}" for index in [network.package_index()] if index]
    subprocess.run([*command, f"--requirements={RECIPE}/cuda.lock"], check=True)
    shutil.rmtree(f"{root}.cache")

    # uv lays the prefix out for the Python that runs it.
    next((venv / "lib").glob("python3.*")).rename((root / SITE).parent)
    for record in (root / SITE).glob("*.dist-info/RECORD"):
        names = re.findall(r"^\.\./\.\./\.\./(bin/[^,]+)", record.read_text(), re.MULTILINE)
        scripts = [venv / name for name in names]
        for script in scripts:
            content = script.read_bytes()
            script.write_bytes(re.sub(rb"\A#!.*python.*", b"#!/opt/venv/bin/python", content))
        if scripts:
            update_record(record, scripts)
    (venv / "pyvenv.cfg").write_text("home = /usr/bin\ninclude-system-site-packages = false\n")
    for name in ("python", "python3"):
        (venv / "bin" / name).symlink_to("/usr/bin/python3")


def make_cuda_home(root):
    home = root / "usr/local/cuda"
    [toolkit] = (root / SITE).glob("nvidia/cu[0-9]*")
    runpy.run_path(str(RECIPE / "make_cuda_home.py"))["link_toolkit"](toolkit, home)
    for link in filter(Path.is_symlink, [*home.iterdir(), *(home / "lib64").iterdir()]):
        inside = "/" / link.readlink().relative_to(root)
        link.unlink()
        link.symlink_to(inside)
    write_library(home / "lib64/stubs/libcuda.so", "libcuda.so.1", machine="aarch64")


@pytest.fixture
def root(tmp_path):
    if apt.mirror() is None or os.geteuid() != 0:
        pytest.skip("extracting a Debian root needs root on a Debian host")
    root = tmp_path / "root"
    try:
        extract_debian(root)
        unpack_wheels(root)
        make_cuda_home(root)
        yield root
    finally:
        shutil.rmtree(tmp_path)  # pytest would keep these 11 GB.


def errors_in(root, *options):
    result = bakeproof("check", f"--root={root}", "--static", "--format=json", *ENV, *options)
    assert result.returncode in (0, 1), result.stderr
    return [f for f in json.loads(result.stdout)["findings"] if f["severity"] == "error"]


def test_the_aarch64_wheels_take_the_overlay_and_pass_the_static_checks(root):
    before = errors_in(root, CONTRACT, PATCHES)
    assert any("libcudart" in f["message"] and "/mooncake/" in f["path"] for f in before), before
    assert any(f["check"] == "patch" for f in before), before

    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}  # for patchelf
    for step in (["relink"], ["patch", "apply", PATCHES]):
        where = [f"--root={root}", "--python=/opt/venv/bin/python"]
        result = bakeproof(*step, CONTRACT, *where, env=path)
        assert result.returncode == 0, result.stderr
    after = errors_in(root, CONTRACT, PATCHES)
    assert after == [], json.dumps(after, indent=1)
