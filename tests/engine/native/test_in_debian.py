"""The rules that need a system of their own, against Debian's loader and its real ldconfig."""

import json
import os
import struct
from pathlib import Path

import packaging
import pytest
import tomli

import bakeproof
from bakeproof.elf.writer import Symbol, write_library
from support.images import run_in

# Runs the set-up, opens the library for real, and then checks the system that it runs in.
SCRIPT = """
import json, os, subprocess, sys
from bakeproof.check.rules.native import check_native
from bakeproof.check.image.subject import Subject
from bakeproof.contract.model import Contract
from bakeproof.core.rootfs import Root

subprocess.run(["sh", "-ec", sys.argv[1]], check=True)
opener = "import ctypes; exit(ctypes.CDLL('/opt/libtop.so').status())"
status = subprocess.run([sys.executable, "-c", opener], capture_output=True).returncode
contract = Contract(files=("/opt/libtop.so",), host_libraries=("libcuda.so.1",))
findings = check_native(Subject(Root("/", ["/run"]), os.environ, None, contract))
lines = [f"{f.severity.value} {f.message} {f.details} {f.hint}" for f in findings]
print(json.dumps([status, lines]))
"""


@pytest.fixture
def outcome(docker, python_image, tmp_path):
    def run(setup, needed, *options):
        write_library(tmp_path / "libtop.so", "libtop.so", needed=[needed])
        if not (tmp_path / needed).exists():
            write_library(tmp_path / needed, needed, ["status"])
        mounts = [f"-v{tmp_path}:/run/files:ro", "-ePYTHONPATH=/run/lib", "-w/run/files", *options]
        for module in (bakeproof, packaging, tomli):
            mounts.append(f"-v{Path(module.__file__).parent}:/run/lib/{module.__name__}:ro")
        setup = f"cp libtop.so /opt; {setup}"
        result = run_in(docker, python_image, "python3", "-Bc", SCRIPT, setup, options=mounts)
        return json.loads(result.stdout)

    return run


def test_a_library_that_only_the_cache_leads_to(outcome):
    assert outcome("cp libdep.so.1 /usr/local/lib; ldconfig", "libdep.so.1") == [0, []]
    status, [finding] = outcome("cp libdep.so.1 /usr/local/lib", "libdep.so.1")
    assert status and finding.startswith("error libdep.so.1 not found")
    assert "ld.so.cache is out of date" in finding and "run ldconfig" in finding


def test_ldconfig_skips_a_name_without_the_lib_prefix(outcome):
    status, [finding] = outcome("cp transport.so /usr/local/lib; ldconfig", "transport.so")
    assert status and "ldconfig skips names" in finding and "[[relink]]" in finding


def test_ld_so_preload(outcome):
    setup = "cp libdep.so.1 /srv; echo /srv/libdep.so.1 > /etc/ld.so.preload"
    assert outcome(setup, "libdep.so.1") == [0, []]


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="the folder is for x86")
def test_a_folder_for_newer_cpus(outcome):
    folder = "/usr/lib/glibc-hwcaps/x86-64-v2"
    assert outcome(f"mkdir -p {folder}; cp libdep.so.1 {folder}", "libdep.so.1") == [0, []]


def test_an_executable_stack_which_this_glibc_refuses(outcome, tmp_path):
    path = write_library(tmp_path / "libdep.so.1", "libdep.so.1", ["status"])
    plain, executable = (struct.pack("<II", 0x6474E551, flags) for flags in (6, 7))
    path.write_bytes(path.read_bytes().replace(plain, executable))
    status, [finding] = outcome("cp libdep.so.1 /usr/lib", "libdep.so.1")
    assert status and finding.startswith("error") and "executable stack" in finding


def test_a_stub_in_the_cache_hides_the_mounted_driver(outcome, tmp_path):
    write_library(tmp_path / "stub/libcuda.so.1", "libcuda.so.1", [Symbol("status", 34)])
    real = write_library(tmp_path / "libcuda.so.1", "libcuda.so.1", ["status"])
    mount = f"-v{real}:/usr/lib/libcuda.so.1:ro"
    assert outcome("ldconfig", "libcuda.so.1", mount) == [0, []]
    setup = "cp stub/libcuda.so.1 /usr/local/lib; ldconfig"
    status, [finding] = outcome(setup, "libcuda.so.1", mount)
    assert status == 34 and finding.startswith("error the image's own libcuda.so.1 hides")
