"""An image's history names the step that made each layer, which `diff` shows to its user."""

import pytest

from bakeproof.host.diff.layers import image_layers


@pytest.mark.parametrize("target", ["cuda", "cann-rehearsal", "cpu"])
def test_the_top_layer_is_the_report_and_no_side_stage_shows(docker, built_image, target):
    layers = image_layers(docker, built_image(target))
    assert layers[-1].created_by.startswith("COPY /report ")
    assert not [layer for layer in layers if "install.overlay_plan" in layer.created_by]
