"""A new release of bakeproof installs no package again."""

import shutil
import uuid

from support.cli import bakeproof
from support.dists import write_files
from support.images import run_in
from support.recipes import copy_recipes
from support.tiny_stack import CONTRACT, PATCH, RELINK, build_tiny_base

TAG = "bakeproof-test/layer-cache"
# A base with one wheel layer, whose step says a new word when it runs.
DOCKERFILE = """\
FROM start
RUN --mount=from=installer,source=/tools,target=/run/tools \\
    /run/tools/bin/run-module bakeproof.install.wheels /dev/null && echo {word}
"""
TARGETS = """
target "tiny-base" {{
  inherits   = ["_wheels"]
  dockerfile = "dockerfiles/tiny/Dockerfile"
  contexts   = {{ start = "docker-image://{start}" }}
}}
target "tiny" {{
  inherits = ["_overlay"]
  contexts = {{ base = "target:tiny-base" }}
  tags     = ["{tag}"]
  args     = {{ CONTRACT = "tiny/contract.toml", REQUIREMENTS = "tiny/requirements.txt" }}
}}
"""
CHANGED_BY_A_RELEASE = ("check", "cli", "contract", "doctor", "host", "patch", "profiles")


def test_a_release_leaves_the_wheel_and_install_layers_cached(docker, python_image, tmp_path):
    recipes = copy_recipes(tmp_path / "recipes")
    word = uuid.uuid4().hex
    shutil.rmtree(recipes / "patches")
    files = {
        "patches/vllm/001_greeting.patch": PATCH,
        "dockerfiles/tiny/Dockerfile": DOCKERFILE.format(word=word),
        "dockerfiles/tiny/contract.toml": CONTRACT + RELINK,
        "dockerfiles/tiny/requirements.txt": "",
    }
    write_files(recipes, files)
    with (recipes / "docker-bake.hcl").open("a") as bake_file:
        bake_file.write(TARGETS.format(start=build_tiny_base(docker, python_image), tag=TAG))

    def steps_that_ran():
        result = bakeproof("build", "--verbose", "tiny", cwd=recipes)
        assert result.returncode == 0, result.stderr
        signs = {"wheels": f"{word}\n", "overlay": "relinked /usr/local/lib/"}
        return [step for step, sign in signs.items() if sign in result.stderr]

    assert steps_that_ran() == ["wheels", "overlay"]

    source = recipes / "src/bakeproof"
    (source / "__init__.py").write_text('__version__ = "99.0"\n')
    for file in (file for name in CHANGED_BY_A_RELEASE for file in (source / name).rglob("*.py")):
        file.write_text(f"{file.read_text()}# {word}\n")
    assert steps_that_ran() == []
    assert run_in(docker, TAG, "bakeproof", "--version").stdout == "bakeproof 99.0\n"
    docker.run("rmi", TAG)
