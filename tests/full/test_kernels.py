"""Kernels for every default GPU, how long they stay cached, and an image warmed for a model."""

import json
import re
import shutil
from uuid import uuid4

import pytest

from bakeproof.dryrun.generated_model import write_model
from bakeproof.elf.device_code import read_device_code
from bakeproof.host.check.dry_run import Request, dry_run_image
from support.cli import REPOSITORY, bakeproof
from support.dry_run import locked_down_start
from support.images import run_in
from support.rehearsal import bake
from support.simulated_gpu import run_with_standins

LISTED = ["a100", "l40s", "h100", "b200"]
FP8 = {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [128, 128]}
FLAGS = ["--dtype", "float16"]


@pytest.mark.parametrize("device", LISTED)
def test_a_listed_gpu_compiles_no_module(docker, built_image, device):
    outcome = locked_down_start(docker, built_image("cuda"), device)
    assert "flashinfer" not in dict(outcome.compiled)
    assert ("triton", "_temperature_kernel") not in outcome.compiled
    assert bool(outcome.contacted) == (device == "b200")


def test_an_a10_takes_the_a100_s_sampler(docker, built_image):
    assert "flashinfer" not in dict(locked_down_start(docker, built_image("cuda"), "a10").compiled)


def test_each_folder_holds_code_for_one_architecture_that_it_runs(docker, built_image, tmp_path):
    copy = ("cp", "-r", "/opt/prebuilt/flashinfer", "/out")
    run_in(docker, built_image("cuda"), *copy, options=[f"--volume={tmp_path}:/out"])
    held = {
        (file.parents[1].name.removesuffix("a"), str(target.capability))
        for file in tmp_path.rglob("*.so")
        for target in read_device_code(str(file))
    }
    own = {(name, name) for name in ("80", "90", "100")}
    assert held == own | {("86", "80"), ("89", "80")}


def test_a_change_to_another_package_compiles_nothing(docker, debian_image, built_image, tmp_path):
    built_image("cuda")
    for name in ("dockerfiles", "src"):
        shutil.copytree(REPOSITORY / name, tmp_path / name)
    for name in (".dockerignore", "docker-bake.hcl", "docker-bake.json"):
        shutil.copy(REPOSITORY / name, tmp_path)
    layers = tmp_path / "dockerfiles/cuda/layers.toml"
    layers.write_text(layers.read_text().replace('vllm = ["vllm",', 'vllm = ["vllm", "timm",'))
    result = bake(docker, "cuda-base", cwd=tmp_path, DEBIAN_IMAGE=debian_image, DEVICES="h100")
    assert result.returncode == 0, result.stderr[-8000:]
    assert "h100 needs FlashInfer's sampling" in result.stderr
    step = re.search(r"^(#\d+) .*compile_kernels\.py /recipes", result.stderr, re.MULTILINE)
    assert f"{step[1]} CACHED" in result.stderr


def test_a_warmed_image_compiles_no_kernel_for_its_model(docker, tmp_path):
    write_model(tmp_path / "half")
    (tmp_path / "warm.toml").write_text(f'[[warm]]\nmodel = "half"\nflags = {json.dumps(FLAGS)}\n')
    env = {"IMAGE": "bakeproof-test/warmed", "WARM": str(tmp_path / "warm.toml"), "DEVICES": "h100"}
    result = bakeproof("build", "--format=json", "cuda", env=env)
    assert result.returncode == 0, result.stderr[-8000:]
    image = json.loads(result.stdout)["images"][0]["tags"][0]
    try:
        warmed = locked_down_start(docker, image, "h100", FLAGS)
        with_other_flags = locked_down_start(docker, image, "h100")
        shipped = run_in(docker, image, "find", "/opt/prebuilt/triton", "-type", "f").stdout
        report = json.loads(run_in(docker, image, "cat", "/usr/share/bakeproof/report.json").stdout)
    finally:
        docker.run("rmi", image)
    assert set(dict(warmed.compiled)) == {"torch.compile"}
    assert "triton" in dict(with_other_flags.compiled)
    assert not re.search("autotune|best_config", shipped)
    (start,) = (row["first_start"] for row in report["devices"] if row["name"] == "h100")
    assert (start["models"], start["compiles"]) == (["half"], ["torch.compile"])


def test_a_warmed_image_keeps_deep_gemm_s_kernels_past_a_patch_edit_and_other_shapes_miss(
    docker, tmp_path
):
    for name, width in (("fp8", 2048), ("wider", 4096)):
        write_model(tmp_path / name, quantization_config=FP8, intermediate_size=width)
    flags = ["--enforce-eager", "--max-num-batched-tokens=128", "--max-num-seqs=4"]
    # FlashInfer's own FP8 module takes far longer to compile.
    env = {"VLLM_BLOCKSCALE_FP8_GEMM_FLASHINFER": "0"}
    table = f'model = "fp8"\nflags = {json.dumps(flags)}\nenv.{next(iter(env))} = "0"'
    (tmp_path / "warm.toml").write_text(f"[[warm]]\n{table}\n")
    warm = {"IMAGE": "bakeproof-test/fp8", "WARM": str(tmp_path / "warm.toml"), "DEVICES": "h100"}
    result = bakeproof("build", "cuda", env=warm)
    assert result.returncode == 0, result.stderr[-8000:]
    patches = shutil.copytree(REPOSITORY / "patches", tmp_path / "patches")
    patch = patches / "vllm/006_freeze_imports.patch"
    patch.write_text(patch.read_text().replace("+            # ", f"+            # {uuid4()} "))
    result = bakeproof("build", "-v", "--format=json", "cuda", env=warm | {"PATCHES": str(patches)})
    assert result.returncode == 0, result.stderr[-8000:]
    assert "compilers that fp8 ran: torch.compile\n" in result.stderr
    image = json.loads(result.stdout)["images"][0]["tags"][0]

    def compiled(model):
        request = Request("h100", str(tmp_path / model), tuple(flags), build_kernels=False)
        run = dry_run_image(docker, image, request, ["--user=10001:10001"], env)
        assert run.outcome.answered, run
        return run.outcome.compiled

    try:
        assert run_in(docker, image, "ls", "/opt/prebuilt/deep_gemm/cache").stdout
        assert set(dict(compiled("fp8"))) == {"torch.compile"}
        assert "deep_gemm" in dict(compiled("wider"))
    finally:
        docker.run("rmi", image)


def test_kernels_of_tilelang_and_the_cute_dsl_are_kept_and_any_other_misses(docker, built_image):
    image = built_image("cuda")
    starts = run_with_standins(docker, image, "kernel_languages", options=["--user=0"])
    (first, module), again, other_gpu, edited, _, dumped = starts
    assert first == other_gpu[0] == ["cute_dsl", "flashinfer", "tilelang"]
    assert again == [[], module]
    assert edited[0] == dumped[0] == ["cute_dsl"]
    assert module not in (other_gpu[1], edited[1])
