"""Serves from the built image on this machine's GPUs or NPUs.

DEVICE_TARGET names the image's target where it isn't `cuda` or `cann-910b`.
"""

import json
import os
from pathlib import Path

import pytest

from bakeproof.host.build import bake
from bakeproof.host.demo.group import PREFILL, describe, running
from bakeproof.host.demo.model import ensure_model
from bakeproof.host.demo.prompt import PROMPT
from support.serving import PROGRAMS


def numbers_of(node):
    return sorted(path.name.removeprefix(node) for path in Path("/dev").glob(f"{node}[0-9]*"))


GPUS, NPUS = numbers_of("nvidia"), numbers_of("davinci")
# Where a recipe's cache moves before decode starts. LMCache may store it later than that.
RECIPES = ["cann"] if NPUS else ["cuda-nixl", "cuda-mooncake"]
pytestmark = pytest.mark.skipif(not (GPUS or NPUS), reason="this machine has no GPU or NPU")


@pytest.fixture
def group_of(docker):
    target = os.environ.get("DEVICE_TARGET") or ("cann-910b" if NPUS else "cuda")
    image = bake.read_targets(docker, [target])[target].tags[0]
    assert docker.inspect_image(image), f"build it first: make images TARGETS={target}"
    chosen = dict(zip(("PREFILL_NPU", "DECODE_NPU"), NPUS, strict=False))
    return lambda recipe: describe(docker, recipe, image, ensure_model(), **chosen)


@pytest.mark.parametrize("recipe", RECIPES if NPUS else [*RECIPES, "cuda-lmcache"])
def test_one_server_answers(group_of, recipe):
    with running(group_of(recipe), "prefill") as group:
        assert "Marta" in group.answer(PROMPT, PREFILL)


@pytest.mark.parametrize("recipe", RECIPES)
def test_the_cache_moves_between_two_devices(group_of, recipe):
    if len(NPUS or GPUS) < 2:
        pytest.skip("this takes two devices")
    with running(group_of(recipe)) as group:
        assert "Marta" in group.answer(PROMPT)
        assert group.tokens_received() > 0


@pytest.mark.skipif(not NPUS, reason="this machine has no NPU")
def test_put_and_get_through_mooncakes_master_on_an_npu(group_of):
    program = ("python3", "/programs/mooncake_store.py", "ascend")
    with running(group_of("cann"), "pod") as group:
        result = group.compose("run", "--rm", f"-v={PROGRAMS}:/programs:ro", "prefill", *program)
    answer = json.loads(result.stdout.splitlines()[-1])
    assert answer["got"] == answer["put"]
