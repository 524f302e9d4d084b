"""The shipped smoke checks, on the images that this project builds."""

from xml.etree import ElementTree

import pytest

from support.cli import bakeproof

# A check that starts to skip would otherwise go unnoticed.
SKIPPED = {
    "cuda": set(),
    "cann-rehearsal": {"test_nvidia_runtime", "test_any_user_can_keep_compiled_kernels"},
    "cpu": {
        "test_nvidia_runtime",
        "test_gpustack",
        "test_any_user_can_keep_compiled_kernels",
        "test_mooncakes_engine_loads",
    },
}


@pytest.mark.parametrize("target", SKIPPED)
def test_the_image_passes_every_check_that_applies(built_image, target, tmp_path):
    result = bakeproof("smoke", built_image(target), "--junit", tmp_path / "smoke.xml")
    assert result.returncode == 0, result.stdout + result.stderr
    for case in ElementTree.parse(tmp_path / "smoke.xml").iter("testcase"):
        names = {case.get("classname"), case.get("name").partition("[")[0]}
        assert (case.find("skipped") is not None) == bool(names & SKIPPED[target]), names
