"""Every smoke check passes on a tiny working image, and fails on its broken twin."""

import subprocess
import sys
from xml.etree import ElementTree

import pytest

from bakeproof.elf.writer import write_library
from support.cli import bakeproof
from support.dists import install, write_files
from support.images import build_image

CONTRACT = """
    [require]
    imports = ["mooncake.engine"]
    [host]
    libraries = ["libcuda.so.1"]
    [probe]
    env = { VLLM_TARGET_DEVICE = "cpu" }
"""
# Like the real one, it needs the driver.
ENGINE = """
    import ctypes, os
    TransferEngine = ctypes.CDLL(os.path.dirname(__file__) + "/libtransfer_engine.so")
"""
JIT = "import pathlib; FLASHINFER_JIT_DIR = pathlib.Path.home() / '.cache/flashinfer'"
WORKING_ENV = """
    ENV HOME=/home/app LOGNAME=app RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES=1 \\
        NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility \\
        NVIDIA_REQUIRE_CUDA="cuda>=13.0" LD_LIBRARY_PATH=/usr/local/nvidia/lib64
    RUN mkdir -m 775 /home/app
    USER 1000:0
"""
BROKEN_ENV = """
    ENV NVIDIA_DRIVER_CAPABILITIES=utility NVIDIA_REQUIRE_CUDA="cuda>=12.8"
    RUN rm /usr/bin/pip
    USER nobody
"""


def build(docker, python_image, folder, working):
    site = folder / "site"
    install(site, "vllm", "0.34.0")
    install(site, "torch", files={"torch/__init__.py": "", "torch/version.py": "cuda = '13.0'"})
    install(site, "flashinfer-python", files={"flashinfer/jit/env.py": JIT})
    install(site, "mooncake", files={"mooncake/__init__.py": "", "mooncake/engine.py": ENGINE})
    needed = ["libcuda.so.1"] if working else ["libcuda.so.1", "libcudart.so.13"]
    write_library(site / "mooncake/libtransfer_engine.so", None, needed=needed, imports=["cuInit"])
    findings = "[]" if working else '[{"severity": "error", "message": "no router"}]'
    kept = {"contract.toml": CONTRACT, "report.json": f'{{"findings": {findings}}}'}
    write_files(folder / "root/usr/share/bakeproof", kept)
    if working:
        install(site, "ray", "2.54.0", {"ray/dashboard/optional_deps.py": ""})
        install(site, "vllm-router", files={"vllm_router_rs.py": "Router = object"})
        scripts = {
            "vllm": '[ "$VLLM_TARGET_DEVICE" = cpu ] && echo 0.34.0',
            "vllm-router": "echo --vllm-pd-disaggregation",
            "ray": "echo 2.54.0",
        }
        write_files(
            folder / "bin", {name: f"#!/bin/sh\n{text}\n" for name, text in scripts.items()}
        )
    else:
        install(site, "ray", "2.55.0")
        install(site, "patchelf")
        write_files(folder / "bin", {"unrelated": ""})
        write_library(folder / "root/usr/lib/libnvidia-ml.so.1", "libnvidia-ml.so.1")
    dockerfile = f"""
        FROM {python_image}
        COPY root /
        COPY site /usr/lib/python3/dist-packages
        COPY --chmod=755 bin /usr/local/bin
        LABEL bakeproof.target=cuda
        ENTRYPOINT ["false"]
        {WORKING_ENV if working else BROKEN_ENV}
    """
    tag = f"bakeproof-test/smoke-{'working' if working else 'broken'}"
    return build_image(docker, tag, dockerfile, folder)


@pytest.fixture(scope="module")
def working(docker, python_image, tmp_path_factory):
    tag = build(docker, python_image, tmp_path_factory.mktemp("working"), working=True)
    yield tag
    docker.run("rmi", tag)


@pytest.fixture(scope="module")
def broken(docker, python_image, tmp_path_factory):
    tag = build(docker, python_image, tmp_path_factory.mktemp("broken"), working=False)
    yield tag
    docker.run("rmi", tag)


def outcomes(report):
    cases = ElementTree.parse(report).iter("testcase")
    return {case.get("name"): next((child.tag for child in case), "passed") for case in cases}


def run_pytest(folder, *args):
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", *args]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_every_check_passes_on_a_working_image(docker, working, tmp_path):
    result = bakeproof("smoke", working, "--junit=smoke.xml", cwd=tmp_path)
    assert result.returncode == 0, result.stdout
    assert set(outcomes(tmp_path / "smoke.xml").values()) == {"passed"}
    assert docker.run("ps", "-aq", f"--filter=ancestor={working}").stdout == ""


def test_every_check_fails_on_the_broken_twin(broken, tmp_path):
    result = bakeproof("smoke", broken, "--junit=smoke.xml", cwd=tmp_path)
    assert result.returncode == 1
    assert set(outcomes(tmp_path / "smoke.xml").values()) == {"failure"}, result.stdout
    for cause in ("libcudart.so.13", "libnvidia-ml.so.1", "left patchelf", "no router"):
        assert cause in result.stdout


def test_pytest_takes_several_images(working, broken, tmp_path):
    images = ["--image", working, "--image", broken]
    result = run_pytest(tmp_path, "--pyargs", "bakeproof.smoke", *images, "-k", "router_starts")
    assert "1 failed, 1 passed" in result.stdout


@pytest.mark.usefixtures("docker")
def test_a_missing_image_is_not_a_failed_check(tmp_path):
    absent = "bakeproof-test/absent:1"
    for result, cause in [
        (bakeproof("smoke", absent, cwd=tmp_path), absent),
        (run_pytest(tmp_path, "--pyargs", "bakeproof.smoke", "--image", absent), absent),
        (run_pytest(tmp_path, "--pyargs", "bakeproof.smoke"), "--image IMAGE"),
    ]:
        assert result.returncode == 2
        assert cause in result.stdout + result.stderr
