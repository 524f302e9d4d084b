"""Dry runs on every simulated GPU, and of a vLLM that isn't ours."""

import contextlib
import json
import os

import pytest
import uv

from bakeproof.dryrun.generated_model import write_model
from bakeproof.host.tools import network
from bakeproof.profiles.devices import DEVICES
from support.cli import REPOSITORY
from support.dry_run import assert_answered, dry_run_report
from support.images import build_image
from support.simulated_gpu import assert_headers_agree, run_with_standins

GPUS = [device.name for device in DEVICES if device.accelerator == "cuda"]
TOOLS = REPOSITORY / "dockerfiles/tools/bin"
# For CUDA 12.8, with the transformers and web framework of its day.
OLDER_VLLM = ("vllm==0.11.0", "transformers==4.57.1", "fastapi==0.119.0")
# cuBLAS's headers include these, which no other wheel brings.
HEADERS = "nvidia-cuda-cccl-cu12==12.8.*"
WITH_COMPILER = """
    FROM {base}
    ARG DEBIAN_MIRROR
    RUN --mount=target=/run/bin --mount=type=secret,id=ca \\
        /run/bin/apt-install gcc libc6-dev python3-dev && python3 -m venv /opt/venv
    ENV PATH=/opt/venv/bin:$PATH
"""
EXPERTS = {
    "architectures": ["Qwen3MoeForCausalLM"],
    "model_type": "qwen3_moe",
    "num_hidden_layers": 48,
    "head_dim": 128,
    "num_experts": 16,
    "num_experts_per_tok": 4,
    "moe_intermediate_size": 768,
}


@pytest.mark.parametrize("device", GPUS)
def test_the_image_answers_on_every_gpu(built_image, device):
    assert_answered(dry_run_report(built_image("cuda"), device))


def test_it_answers_when_it_compiles_the_model_and_captures_graphs(built_image):
    assert_answered(dry_run_report(built_image("cuda"), "h100", flags=()))


def test_it_answers_with_a_mixture_of_experts(built_image, tmp_path):
    write_model(tmp_path / "model")
    configuration = tmp_path / "model/config.json"
    configuration.write_text(json.dumps(json.loads(configuration.read_text()) | EXPERTS))
    report = dry_run_report(built_image("cuda"), "h100", f"--model={tmp_path / 'model'}")
    assert_answered(report)
    assert {"compiler": "triton", "name": "fused_moe_kernel"} in report["compiled"]


def test_a_kernel_of_the_cute_dsl_launches_with_no_gap(docker, built_image):
    arguments = ("on_simulated_gpu", "gb10", "cute_kernel")
    assert run_with_standins(docker, built_image("cuda"), *arguments) == []


@contextlib.contextmanager
def changed_by(docker, image, tag, command, options=()):
    """Commits a container: a build would leave 10 GB in the builder's cache."""
    container = f"bakeproof-test-{os.getpid()}"
    try:
        docker.run("run", f"--name={container}", *options, image, *command)
        docker.run("commit", "--change=ENV PACKAGE_INDEX=", container, tag)
    finally:
        docker.run("rm", "--force", container, check=False)
    try:
        yield tag
    finally:
        docker.run("rmi", tag, check=False)


@pytest.fixture(scope="module")
def older(docker, python_image):
    base = build_image(docker, "bakeproof-test/gcc", WITH_COMPILER.format(base=python_image), TOOLS)
    mounts = {
        TOOLS: "/run/bin",
        uv.find_uv_bin(): "/run/uv",
        network.ca_bundle(): "/run/secrets/ca",
    }
    options = [f"--volume={source}:{target}:ro" for source, target in mounts.items() if source]
    options += ["--network=host", f"--env=PACKAGE_INDEX={network.package_index() or ''}"]
    install = ("/run/bin/with-network", "/run/uv", "pip", "install", "-q", *OLDER_VLLM, HEADERS)
    with changed_by(docker, base, "bakeproof-test/older-vllm", install, options) as image:
        yield image


def test_an_older_vllm_on_cuda_12_answers(older):
    report = dry_run_report(older, "h100")
    # Its PyTorch, 2.8, doesn't hand out its kernels.
    (limit,) = (line for line in report["not_checked"] if "the values of small tensors" in line)
    report["not_checked"].remove(limit)
    assert_answered(report)


def test_layouts_constants_and_parameter_counts_are_cuda_12s(docker, older):
    assert_headers_agree(docker, older, cuda=12)


def test_without_a_compiler_it_fails_by_its_own_fault(docker, older):
    """Triton builds its launchers with the image's C compiler, on a real GPU too."""
    remove = ("apt-get", "purge", "--yes", "--auto-remove", "gcc")
    with changed_by(docker, older, "bakeproof-test/no-gcc", remove, ["--network=none"]) as image:
        report = dry_run_report(image, "h100")
    assert report["status"] == 1, report
    (finding,) = report["findings"]
    assert "C compiler" in finding["message"]
