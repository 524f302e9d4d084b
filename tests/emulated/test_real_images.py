"""The real images for arm64: built, started, proved and smoke-checked under QEMU.

Each test leaves in the build cache what the next one needs, so that they can be run one at a time.
"""

import json

import pytest

from bakeproof.host.build import debian_base, platforms
from support.cli import bakeproof
from support.images import run_in
from support.rehearsal import bake

# Under an emulator, FlashInfer's compile would take hours.
ENV = {"DEVICES": "none"}


@pytest.fixture(scope="module", params=["cann-rehearsal", "cuda"])
def target(request):
    return request.param


@pytest.fixture(scope="module")
def built(target):
    result = bakeproof("build", "--platform=linux/arm64", "--format=json", target, env=ENV)
    assert result.returncode == 0, result.stderr[-8000:]
    (image,) = json.loads(result.stdout)["images"]
    return image


@pytest.mark.parametrize("stage", ["finished", "baseline"])
def test_its_stages_build(docker, monkeypatch, target, stage):
    monkeypatch.setenv(platforms.VARIABLE, "linux/arm64")
    options = (f"--set={target}.target={stage}", f"--set={target}.output=type=cacheonly")
    result = bake(docker, target, *options, **ENV, DEBIAN_IMAGE=debian_base.ensure(docker))
    assert result.returncode == 0, result.stderr[-8000:]


def test_its_gate_saw_it_serve(docker, built):
    assert (built["served"], built["errors"]) == (True, 0)
    assert run_in(docker, built["id"], "uname", "-m").stdout == "aarch64\n"


def test_every_proof_holds(built):
    result = bakeproof("patch", "prove", *built["tags"], "--format=json")
    assert result.returncode == 0, result.stdout + result.stderr
    assert "proved" in {proof["result"] for proof in json.loads(result.stdout)["proofs"]}


def test_it_passes_the_smoke_checks(built):
    result = bakeproof("smoke", *built["tags"])
    assert result.returncode == 0, result.stdout + result.stderr
