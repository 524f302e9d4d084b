"""What NVIDIA's container runtime and GKE expect of a CUDA image."""

import re

import pytest

from bakeproof.profiles.accelerators import CUDA
from bakeproof.smoke.container import Container

_VLLM_VERSION = """
import importlib.metadata
print(*(found.version for found in importlib.metadata.distributions(name="vllm")))
"""


@pytest.fixture(scope="session", autouse=True)
def cuda(image: Container, torch_build: dict[str, str]) -> str:
    if CUDA.torch_attribute not in torch_build:
        pytest.skip("the image's torch isn't built for CUDA")
    if image.python(_VLLM_VERSION).endswith("+cpu"):
        pytest.skip("the image's vLLM is a CPU build")
    return torch_build[CUDA.torch_attribute]


def test_the_runtime_is_asked_for_devices(image: Container) -> None:
    assert CUDA.runtime
    assert image.env.get(CUDA.runtime.devices_variable) == "all"


def test_the_runtime_is_asked_for_cuda_and_nvml(image: Container) -> None:
    asked = set(image.env.get("NVIDIA_DRIVER_CAPABILITIES", "").split(","))
    assert "all" in asked or {"compute", "utility"} <= asked


def test_the_runtime_can_refuse_a_driver_that_is_too_old(image: Container, cuda: str) -> None:
    least = re.search(r"\bcuda>=(\d+)\.", image.env.get("NVIDIA_REQUIRE_CUDA", ""))
    assert least and least[1] == cuda.partition(".")[0], f"NVIDIA_REQUIRE_CUDA must fit {cuda}"


def test_the_driver_is_found_where_gke_mounts_it(image: Container) -> None:
    # Nothing runs ldconfig there, so ld.so.conf wouldn't do.
    assert "/usr/local/nvidia/lib64" in image.env.get("LD_LIBRARY_PATH", "").split(":")
