"""The driver checks, against small libraries that answer as the real drivers do."""

import shutil
import subprocess
import sys

import pytest

from bakeproof.doctor.cann import check_cann_driver
from bakeproof.doctor.cuda import check_cuda_driver
from bakeproof.doctor.deadline import Deadline
from bakeproof.doctor.launch import read_launch

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("gcc"), reason="needs gcc on Linux"
)


def compile_library(path, source):
    path.parent.mkdir(parents=True, exist_ok=True)
    command = ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", path]
    subprocess.run(command, input=source, text=True, check=True)


@pytest.mark.parametrize(
    ("version", "init", "status", "outcome"),
    [
        (13020, "return 0;", "ok", "fine"),
        (13000, "return 0;", "warning", "older"),
        (12080, "return 0;", "error", "too-old"),
        (13020, "return 100;", "error", "no-device"),
        (13020, "return 803;", "error", "mismatch"),
        (13020, "return 34;", "error", "stub"),
        (13020, "gpus = 1; return 0;", "error", "too-few"),
        (13020, "abort();", "error", "crashed"),
        (13020, "pause();", "warning", "timed-out"),
    ],
)
def test_cuda(tmp_path, version, init, status, outcome):
    compile_library(
        tmp_path / "libcuda.so.1",
        f"""
        #include <stdlib.h>
        #include <unistd.h>
        static int gpus = 2;
        int cuDriverGetVersion(int *version) {{ *version = {version}; return 0; }}
        int cuInit(int flags) {{ {init} }}
        int cuDeviceGetCount(int *count) {{ *count = gpus; return 0; }}
        """,
    )
    env = {"LD_LIBRARY_PATH": str(tmp_path), "NVIDIA_REQUIRE_CUDA": "cuda>=13.1 brand=tesla"}
    launch = read_launch(["vllm serve m -tp 2"], env)
    [line] = check_cuda_driver(launch, Deadline(1 if outcome == "timed-out" else 30))
    assert (line.status.value, line.outcome) == (status, outcome)


@pytest.mark.parametrize(
    ("folder", "hal", "outcome"),
    [
        ("lib64", "7.35.23", "fine"),
        ("lib64", "7.4.0", "too-old"),
        ("lib64", None, "no-version"),
        ("devlib", "7.35.23", "stub"),
    ],
)
def test_cann(tmp_path, folder, hal, outcome):
    compile_library(tmp_path / folder / "libascend_hal.so", "int hal;")
    if hal:
        (tmp_path / "version.info").write_text(f"Version=25.5.1\nascendhal_version={hal}\n")
    (tmp_path / "runtime").mkdir()
    (tmp_path / "runtime/version.info").write_text("required_driver_ascendhal_version=7.10.0\n")
    env = {"LD_LIBRARY_PATH": str(tmp_path / folder), "ASCEND_HOME_PATH": str(tmp_path)}
    [line] = check_cann_driver(read_launch([], env), Deadline(30), str(tmp_path))
    assert line.outcome == outcome
