"""What GPUStack expects. It runs `vllm serve` in place of the ENTRYPOINT, and Ray across nodes."""

import pytest
from packaging.version import Version

from bakeproof.profiles.accelerators import RAY_PREFIX, accelerator_of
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


def test_ray_leaves_the_choice_of_devices_alone(
    image: Container, torch_build: dict[str, str]
) -> None:
    enabled = {name for name, value in image.env.items() if value in ("1", "true")}
    accelerator = accelerator_of(image.env, image.distributions, torch_build)
    if accelerator and accelerator.ray_variable:
        assert accelerator.ray_variable in enabled, f"ENV lacks {accelerator.ray_variable}=1"
    else:
        # Nothing says which of Ray's variables is the right one.
        is_set = any(name.startswith(RAY_PREFIX) for name in enabled)
        assert is_set, f"ENV lacks {RAY_PREFIX}*_VISIBLE_DEVICES=1 for the image's accelerator"
