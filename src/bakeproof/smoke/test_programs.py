"""The programs start. No check goes through the ENTRYPOINT, since schedulers replace it."""

import pytest

from bakeproof.smoke.container import Container


def test_vllm_starts(image: Container) -> None:
    printed = image.output("vllm", "--version", setup=image.without_device)
    assert image.distributions["vllm"].partition("+")[0] in printed.splitlines()[-1]


def test_the_router_starts(image: Container) -> None:
    assert "--vllm-pd-disaggregation" in image.output("vllm-router", "--help")
    # The script starts even when its native part is broken.
    image.python("from vllm_router_rs import Router")


def test_mooncakes_engine_loads(image: Container) -> None:
    required = "mooncake.engine" in image.contract.get("require", {}).get("imports", ())
    if not (required or any(name.startswith("mooncake") for name in image.distributions)):
        pytest.skip("the image has no Mooncake, and its contract asks for none")
    image.python("from mooncake.engine import TransferEngine", setup=image.with_standins)
