"""What GPUStack expects. It runs `vllm serve` in place of the ENTRYPOINT, and Ray across nodes."""

import pytest
from packaging.version import Version

from bakeproof.smoke.container import Container


@pytest.fixture(autouse=True)
def _for_an_accelerator(image: Container) -> None:
    if image.labels.get("bakeproof.trial") == "true":
        pytest.skip("a trial image isn't for GPUStack")


def test_vllm_is_on_the_path_of_a_plain_shell(image: Container) -> None:
    assert image.host.exists("vllm"), f"no vllm on {image.env.get('PATH')}"


def test_packages_can_be_added_at_run_time(image: Container) -> None:
    installer = next(filter(image.host.exists, ("pip", "uv")), None)
    assert installer, "neither pip nor uv is on the PATH"
    image.output(installer, "--version")


def test_ray_has_its_default_extra(image: Container) -> None:
    image.output("ray", "--version")
    image.python("import ray.dashboard.optional_deps")


def test_ray_works_in_split_containers(image: Container) -> None:
    assert "ray" in image.distributions, "ray is not installed"
    assert Version(image.distributions["ray"]) < Version("2.55"), "2.55 breaks split containers"


def test_ray_leaves_the_choice_of_devices_alone(image: Container) -> None:
    devices = "ASCEND_RT" if "torch-npu" in image.distributions else "CUDA"
    variable = f"RAY_EXPERIMENTAL_NOSET_{devices}_VISIBLE_DEVICES"
    assert image.env.get(variable) in ("1", "true"), f"ENV lacks {variable}=1"
