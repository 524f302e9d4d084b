"""The second CUDA line, and why it ships without LMCache."""

import json

from support.cli import bakeproof
from support.dry_run import assert_answered, dry_run_report
from support.images import run_in
from support.killing import contents
from support.recipes import copy_recipes, stock_vllm


def test_it_builds_and_passes_the_smoke_checks(docker, built_image):
    image = built_image("cuda-next")
    versions = run_in(docker, image, "pip", "freeze").stdout
    assert f"vllm=={stock_vllm('cuda-next')}" in versions and "lmcache" not in versions
    smoke = bakeproof("smoke", image)
    assert smoke.returncode == 0, smoke.stdout


def test_it_answers_on_an_h100(built_image):
    assert_answered(dry_run_report(built_image("cuda-next"), "h100"))


def test_a_b200_has_its_modules_though_its_start_ends_at_cudnn(docker, built_image):
    stored = run_in(docker, built_image("cuda-next"), "cat", "/usr/share/bakeproof/report.json")
    report = json.loads(stored.stdout)
    starts = {row["name"]: row["first_start"] for row in report["devices"]}
    assert "sampling" in starts["b200"]["prebuilt"]
    assert "libcudnn" in starts["b200"]["unseen_after"][0]
    assert starts["h100"]["unseen_after"] == []
    assert any("the whole start on b200" in line for line in report["not_checked"])


def test_cuda_is_held_back_by_lmcache_and_no_file_changes(tmp_path):
    before = contents(copy_recipes(tmp_path))
    upgrade = ("upgrade", "cuda", "--vllm", stock_vllm("cuda-next"), "--format=json")

    result = bakeproof(*upgrade, cwd=tmp_path, env={"DEVICES": "none"})

    assert result.returncode == 1, result.stderr
    assert json.loads(result.stdout)["held_back"][0]["reason"].startswith("lmcache ")
    assert contents(tmp_path) == before
