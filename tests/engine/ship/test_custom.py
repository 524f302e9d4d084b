"""`custom` on a vendor's base with a fault of its own, and as a hot fix on a published image."""

import json
from pathlib import Path

import pytest

from support.cli import bakeproof
from support.dists import install, write_files
from support.images import build_image, run_in
from support.tiny_stack import SITE, tag_of

# Shaped like Gaudi's stack: a fork of vLLM calls into a separately versioned extension, and only
# when the first request arrives.
HPU_ATTENTION = """
    import vllm_hpu_extension.ops as ops

    def forward(query):
        return ops.flat_pa(query=query, block_size=128)
"""
GAUDI_CONTRACT = """
    inherited = "{}"
    [require]
    distributions = ["vllm", "vllm-hpu-extension"]
    imports = ["vllm.hpu_attention"]
"""
FIRST_REQUEST = ("python3", "-c", "import vllm.hpu_attention as a; a.forward(1)")
HOT_FIX = """\
Description: Say goodbye too
Applies-To: ==0.23.*
---
--- a/vllm/greeting.py
+++ b/vllm/greeting.py
@@ -1 +1,2 @@
 GREETING = "hello"
+FAREWELL = "bye"
"""


@pytest.fixture
def gaudi(docker, images, python_image, tmp_path):
    def base(parameters):
        vllm = {"vllm/__init__.py": "", "vllm/hpu_attention.py": HPU_ATTENTION}
        extension = {
            "vllm_hpu_extension/__init__.py": "",
            "vllm_hpu_extension/ops.py": f"def flat_pa({parameters}):\n    return query\n",
        }
        install(tmp_path, "vllm", "0.9.0+gaudi", vllm, requires=["vllm-hpu-extension"])
        install(tmp_path, "vllm-hpu-extension", "0.1", extension)
        dockerfile = f"FROM {python_image}\nCOPY . /usr/local/lib/python3.13/dist-packages"
        return build_image(docker, images.name(), dockerfile, tmp_path)

    return base


def test_a_call_that_the_extension_does_not_take(docker, gaudi, custom):
    base = gaudi("query")
    assert "TypeError" in run_in(docker, base, *FIRST_REQUEST, check=False).stderr

    strict = custom(base, contract=GAUDI_CONTRACT.format("error"))
    result = bakeproof("build", "custom", env=strict)
    assert result.returncode == 1, result.stderr
    for named in ("vllm 0.9.0+gaudi", "vllm-hpu-extension 0.1", "flat_pa", "block_size"):
        assert named in result.stderr
    assert docker.inspect_image(tag_of(strict)) is None

    lenient = custom(base, contract=GAUDI_CONTRACT.format("warn"))
    result = bakeproof("build", "custom", env=lenient)
    assert result.returncode == 0, result.stderr
    summary = bakeproof("ci", "summary", tag_of(lenient)).stdout
    assert any("warning" in row and "block_size" in row for row in summary.splitlines())


def test_matching_versions_pass(docker, gaudi, custom):
    variables = custom(gaudi("query, block_size"), contract=GAUDI_CONTRACT.format("error"))
    result = bakeproof("build", "custom", env=variables)
    assert result.returncode == 0, result.stderr
    assert run_in(docker, tag_of(variables), *FIRST_REQUEST).returncode == 0


@pytest.fixture
def schedulable_base(docker, images, tiny_base, tmp_path):
    """The tiny stack, with the rest of what the smoke checks ask for."""
    site = tmp_path / SITE[1:]
    install(site, "ray", "2.54.0", {"ray/dashboard/optional_deps.py": ""})
    install(site, "vllm-router", "0.1.17", {"vllm_router_rs.py": "Router = object\n"})
    install(site, "mooncake", "0.3", {"mooncake/engine.py": "TransferEngine = object\n"})
    scripts = {"ray": "2.54.0", "vllm-router": "--vllm-pd-disaggregation"}
    write_files(
        tmp_path / "opt/venv/bin", {n: f"#!/bin/sh\necho {s}\n" for n, s in scripts.items()}
    )
    dockerfile = f"""
        FROM {tiny_base}
        COPY --chmod=755 opt /opt
        RUN rm {SITE}/mooncake.py
        ENV HOME=/tmp LOGNAME=app RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES=1
    """
    return build_image(docker, images.name(), dockerfile, tmp_path)


def test_publish_pull_smoke_and_hot_fix(docker, images, schedulable_base, custom, registry):
    release = custom(schedulable_base)
    assert bakeproof("build", "custom", env=release).returncode == 0
    result = bakeproof("publish", "custom", "--to", f"{registry}/hot-fix", env=release)
    assert result.returncode == 0, result.stderr
    published = f"{registry}/hot-fix:v1-r1"
    images.tags.append(published)
    docker.run("rmi", tag_of(release))
    docker.run("pull", published)
    smoke = bakeproof("smoke", published)
    assert smoke.returncode == 0, smoke.stdout
    labels = docker.require_image(published)["Config"]["Labels"]
    assert labels["bakeproof.patches"] == "vllm/001_greeting.patch"
    assert labels["org.opencontainers.image.base.digest"].startswith("sha256:")
    inspect = ("buildx", "imagetools", "inspect", "--format={{json .SBOM.SPDX}}", published)
    packages = {one["name"] for one in json.loads(docker.run(*inspect).stdout)["packages"]}
    assert {"vllm", "libc6"} <= packages
    assert not any("syft" in name for name in packages)

    fix = custom(published)
    del fix["CONTRACT"], fix["REQUIREMENTS"]
    Path(fix["PATCHES"], "vllm/002_farewell.patch").write_text(HOT_FIX)
    result = bakeproof("build", "custom", env=fix)
    assert result.returncode == 0, result.stderr
    code = "import vllm.greeting as g; print(g.GREETING, g.FAREWELL)"
    assert run_in(docker, tag_of(fix), "python3", "-c", code).stdout == "hello bye\n"
    show = ("cat", "/usr/share/bakeproof/contract.toml")
    assert run_in(docker, tag_of(fix), *show).stdout == run_in(docker, published, *show).stdout

    found = json.loads(bakeproof("diff", published, tag_of(fix), "--format=json").stdout)
    assert [(one["name"], one["old"]) for one in found["patches"]] == [
        ("vllm/002_farewell.patch", None)
    ]
    assert found["python_packages"] == found["system_packages"] == found["findings"] == []
    assert 0 < found["pull"]["new_bytes"] == found["pull"]["restacked_bytes"] < 200_000

    result = bakeproof("publish", tag_of(fix), "--to", f"{registry}/hot-fix:v1", "--format=json")
    assert json.loads(result.stdout)["releases"][0]["revision"] == "v1-r2"
