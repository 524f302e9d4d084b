"""What a new container of the CUDA image no longer does. tests/full tries every device."""

import json

from support.dry_run import locked_down_start
from support.images import run_in


def test_any_user_on_a_read_only_root_compiles_no_module_and_inspects_no_model(docker, built_image):
    outcome = locked_down_start(docker, built_image("cuda"), "h100")
    assert {compiler for compiler, _ in outcome.compiled} == {"torch.compile", "triton"}
    # What is left is torch.compile's, which writes kernels for each model.
    kernels = [name for compiler, name in outcome.compiled if compiler == "triton"]
    assert [name for name in kernels if not name.startswith("triton_")] == []
    assert (outcome.inspected_model, outcome.contacted) == (False, ())


def test_the_report_says_what_each_gpu_does_first(docker, built_image):
    stored = run_in(docker, built_image("cuda"), "cat", "/usr/share/bakeproof/report.json")
    starts = {row["name"]: row["first_start"] for row in json.loads(stored.stdout)["devices"]}
    assert (starts["h100"]["prebuilt"], starts["h100"]["downloads"]) == (["sampling"], [])
    assert (starts["gb10"]["was_tried"], starts["gb10"]["compiles"]) == (False, ["flashinfer"])
