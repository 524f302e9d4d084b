"""The second CUDA line, and why it ships without LMCache."""

import json

from support.cli import bakeproof
from support.images import run_in
from support.recipes import copy_recipes


def test_it_builds_and_passes_the_smoke_checks(docker, built_image):
    image = built_image("cuda-next")
    versions = run_in(docker, image, "pip", "freeze").stdout
    assert "vllm==0.35.0" in versions and "lmcache" not in versions
    smoke = bakeproof("smoke", image)
    assert smoke.returncode == 0, smoke.stdout


def test_a_b200_has_its_modules_though_its_start_ends_at_cudnn(docker, built_image):
    stored = run_in(docker, built_image("cuda-next"), "cat", "/usr/share/bakeproof/report.json")
    report = json.loads(stored.stdout)
    starts = {row["name"]: row["first_start"] for row in report["devices"]}
    assert "sampling" in starts["b200"]["prebuilt"]
    assert "libcudnn" in starts["b200"]["unseen_after"][0]
    assert starts["h100"]["unseen_after"] == []
    assert any("the whole start on b200" in line for line in report["not_checked"])


def test_the_gate_refuses_it_with_lmcache(docker, tmp_path):
    recipes = copy_recipes(tmp_path)
    bake_file, cuda = recipes / "docker-bake.hcl", recipes / "dockerfiles/cuda"
    recipe = bake_file.read_text().replace("without-lmcache.txt", "requirements.txt")
    bake_file.write_text(recipe.replace("next.toml", "contract.toml"))
    (cuda / "cuda-next.in").write_text((cuda / "cuda.in").read_text())
    assert bakeproof("lock", "cuda-next", cwd=recipes).returncode == 0

    result = bakeproof("build", "cuda-next", cwd=recipes, env={"IMAGE": "bakeproof-test/refused"})

    assert result.returncode == 1, result.stderr
    assert "ImportError: cannot import name 'get_kv_cache_spec_kind'" in result.stderr
    assert docker.inspect_image("bakeproof-test/refused:cuda13.0-vllm0.35.0") is None
