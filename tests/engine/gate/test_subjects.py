"""The three kinds of subject: an image, a folder, and a build step's own system."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from bakeproof.elf.writer import write_library
from bakeproof.host.check.image_check import check_config
from support.cli import bakeproof
from support.dists import fake_python, install
from support.gate import check, package, tar_of, write_program

IMPORTS_APP = '[require]\nimports = ["app"]\n'


def test_an_image_is_held_to_its_own_contract_and_left_as_it_was(docker, image):
    files = package("app", "open('/written', 'x'); import absent")
    made = image({**files, "/usr/share/bakeproof/contract.toml": IMPORTS_APP})
    report = check(made)
    assert report["contract"] == "kept"
    assert ["'absent'" in error["message"] for error in report["errors"]] == [True]
    assert check(made) == report
    assert docker.run("ps", "--all", "--quiet", f"--filter=ancestor={made}").stdout == ""
    assert bakeproof("check", made, "--print-contract").stdout == IMPORTS_APP


def test_a_probe_s_finding_has_a_code_and_a_package_and_is_traced(image, contract):
    made = image(package("app", "raise ValueError"))
    result = bakeproof("check", "-v", made, contract(IMPORTS_APP), "--format=json")
    (error,) = (row for row in json.loads(result.stdout)["findings"] if row["severity"] == "error")
    assert (error["code"], error["package"]) == ("import-failed", "app")
    assert "ran import app with UID 0: status 1" in result.stderr


def test_an_image_with_no_python_is_probed_from_outside(image, debian_image, contract):
    tool = ('#!/bin/sh\n[ "$(id -u)" = 0 ] || { echo "error: not root"; exit 1; }\n', 0o755)
    crashes = ("#!/bin/sh\nsh -c 'kill -SEGV $$'\nexit\n", 0o755)
    made = image({"/usr/bin/tool": tool, "/usr/bin/crashes": crashes}, base=debian_image)
    flag = contract('[require]\ncommands = ["tool", "ls /", "crashes"]\nany_user = true')
    report = check(made, flag)
    assert [error["check"] for error in report["errors"]] == ["command", "user"]
    assert report["errors"][0]["message"].endswith("crashes: SIGSEGV")
    assert report["errors"][1]["message"].endswith("error: not root")
    assert report["passed"] == ["`ls /`"]


@pytest.mark.parametrize("flags", [["--static"], []])
def test_an_image_for_another_machine_with_no_shell(docker, tmp_path, contract, flags):
    write_library(tmp_path / "a.so", "liba.so", [], machine="aarch64", needed=["libgone.so.1"])
    files = {"/lib/liba.so": (tmp_path / "a.so").read_bytes(), "/serve": ("#!/bin/sh\n", 0o755)}
    command = ["docker", "import", "--platform=linux/arm64", '--change=CMD ["/serve"]', "-"]
    imported = subprocess.run(
        command, input=tar_of(files), env=docker.env, capture_output=True, check=True
    )
    made = imported.stdout.decode().strip()
    try:
        report = check(made, contract('[require]\nfiles = ["/lib/liba.so"]'), *flags)
    finally:
        docker.run("rmi", made)
    library, entrypoint = report["errors"]
    assert "libgone.so.1" in library["message"]
    assert "dead shebang: /bin/sh" in entrypoint["message"]


def test_a_cancelled_check_leaves_no_container(docker, image):
    made = image(package("app", "import time; time.sleep(600)"))

    def containers(*flags):
        return docker.run("ps", "--quiet", f"--filter=ancestor={made}", *flags).stdout

    with subprocess.Popen([sys.executable, "-m", "bakeproof", "check", made]) as process:
        while not containers():
            assert process.poll() is None
            time.sleep(0.2)
        process.terminate()
    assert (process.returncode, containers("--all")) == (143, "")


def test_the_configuration_alone_can_be_checked(docker, image):
    (found,) = check_config(docker, image({}, 'ENTRYPOINT ["vllm serve"]'))
    assert "each word" in found.hint


def test_a_missing_image_is_no_finding(docker):
    result = bakeproof("check", "bakeproof-test/absent:1")
    assert (result.returncode, result.stdout) == (2, "")
    assert "no such image: bakeproof-test/absent:1" in result.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="probes need Linux")
def test_a_folder_is_probed_without_being_changed_or_left(tmp_path, contract):
    root = tmp_path / "root"
    loaded = subprocess.run(["ldd", "/bin/sh"], capture_output=True, text=True).stdout.split()
    for path in ("/bin/sh", *(word for word in loaded if word.startswith("/"))):
        Path(f"{root}{path}").parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, f"{root}{path}")
    (tmp_path / "of-the-host").touch()
    (root / "out").symlink_to(tmp_path)
    (root / "dev").symlink_to(tmp_path)
    write_program(root / "bin/writes", "#!/bin/sh\necho > /written && echo > /dev/null\n")
    write_program(root / "bin/escapes", "#!/bin/sh\ntest -e /out/of-the-host\n")
    flag = contract('[require]\ncommands = ["writes", "escapes"]')
    before = sorted(os.walk(tmp_path))
    report = check("--root", root, flag)
    if any("overlayfs" in gap for gap in report["not_checked"]):
        pytest.skip("this machine allows no mount namespace")
    assert report["passed"] == ["`writes`"]
    assert [error["path"] for error in report["errors"]] == ["/bin/escapes"]
    assert sorted(os.walk(tmp_path)) == before
    static = check("--root", root, flag, "--static")
    assert (static["errors"], static["passed"]) == ([], [])
    assert any("--static" in gap for gap in static["not_checked"])


def test_a_build_inherits_the_base_s_faults_but_not_its_own(tmp_path, contract):
    root, saved, kept = tmp_path / "root", tmp_path / "baseline.json", tmp_path / "kept"
    site = fake_python(root)
    install(site, "vllm", requires=["dropped-by-the-vendor"])
    flag = contract('inherited = "warn"\n[require]\ndistributions = ["vllm", "router"]')
    assert bakeproof("check", "--root", root, flag, "--write-baseline", saved).returncode == 0
    gate = ("--root", root, flag, "--baseline", saved)
    assert ["router" in error["message"] for error in check(*gate)["errors"]] == [True]

    install(site, "router")
    report = check(*gate, "--keep", kept)
    assert report["summary"] == {"error": 0, "warning": 1, "waived": 0}
    assert json.loads((kept / "report.json").read_text())["findings"] == report["findings"]
    assert any("ENTRYPOINT" in gap for gap in report["not_checked"])
    assert len(check(*gate, "--require=vllm==2")["errors"]) == 1

    shutil.copytree(kept, root / "usr/share/bakeproof")
    assert check("--root", root)["findings"] == report["findings"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--root=/absent"], "/absent does not exist"),
        (["--here", "--contract=/absent.toml"], "can't read the contract /absent.toml"),
        (["--here", "--baseline=/absent.json"], "can't read the baseline"),
        (["--here", "--require=vllm=1"], "not a requirement"),
        (["--here", "--env=A"], "NAME=VALUE"),
        (["image", "--keep=out"], "goes with --here or --root"),
        (["/usr"], "give it with --root"),
    ],
)
def test_bad_input_gets_one_message(arguments, cause):
    result = bakeproof("check", *arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr
    assert "Traceback" not in result.stderr


def test_a_driver_stand_in_lets_a_required_import_load(image, contract, tmp_path):
    write_library(tmp_path / "x.so", "x.so", [], needed=["libcuda.so.1"], imports=["cuInit"])
    files = package("app", "import ctypes; assert ctypes.CDLL('/opt/x.so').cuInit(0) == 100")
    made = image({**files, "/opt/x.so": (tmp_path / "x.so").read_bytes()})
    (error,) = check(made, contract(IMPORTS_APP))["errors"]
    assert error["check"] == "library"
    assert "import app fails" in str(error["details"])
    declared = contract(IMPORTS_APP + 'any_user = true\n[host]\nlibraries = ["libcuda.so.1"]')
    assert check(made, declared)["passed"] == ["import app"]
