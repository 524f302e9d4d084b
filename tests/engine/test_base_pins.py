import json

from bakeproof.host.build import bake
from support.cli import bakeproof
from support.images import build_image
from support.recipes import copy_recipes


def test_lock_pins_the_bases_that_answer_and_bake_uses_the_pins(
    docker, registry, tmp_path, monkeypatch
):
    recipes = copy_recipes(tmp_path / "recipes")
    (tmp_path / "image").mkdir()
    (tmp_path / "image/file").write_text("base")
    debian = f"{registry}/pinned/debian:13"
    build_image(docker, debian, "FROM scratch\nCOPY file /\n", tmp_path / "image")
    docker.run("push", debian)
    pinned = docker.require_image(debian)["RepoDigests"][0].partition("@")[2]
    docker.run("image", "rm", debian)
    env = {"DEBIAN_IMAGE": debian, "CANN_REPOSITORY": f"{registry}/absent"}

    result = bakeproof("lock", "--bases=auto", cwd=recipes, env=env)

    assert result.returncode == 0, result.stderr
    assert "not pinned" in result.stderr
    document = json.loads((recipes / "docker-bake.json").read_text())
    assert document["variable"]["BASE_DIGESTS"]["default"][debian] == pinned
    monkeypatch.chdir(recipes)
    assert bake.read_targets(docker, ["cuda"], env)["cuda"].base_image == f"{debian}@{pinned}"
    assert bakeproof("lock", "--bases=registry", cwd=recipes, env=env).returncode == 2
