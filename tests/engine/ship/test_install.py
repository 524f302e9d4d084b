"""An installed bakeproof works in an empty folder, and what it writes works without it."""

import json
from pathlib import Path

import pytest

from bakeproof.host.build.init import recipe_files
from bakeproof.host.tools import network
from support.images import run_in
from support.ship_install import build_wheel, committed_copy, install_bakeproof, run
from support.tiny_stack import tag_of

GREET = ("python3", "-c", "import mooncake, vllm.greeting as g; print(g.GREETING)")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return committed_copy(tmp_path_factory.mktemp("source"))


@pytest.fixture(scope="module")
def from_wheel(source, tmp_path_factory):
    wheel = build_wheel(source, tmp_path_factory.mktemp("dist"))
    return install_bakeproof(tmp_path_factory.mktemp("wheel") / "venv", wheel)


@pytest.fixture(scope="module")
def from_git(source, tmp_path_factory):
    return install_bakeproof(tmp_path_factory.mktemp("git") / "venv", f"git+{source.as_uri()}")


@pytest.mark.parametrize("installed", ["from_wheel", "from_git"])
def test_build_and_check_in_an_empty_folder(
    docker, request, installed, tiny_base, custom, tmp_path
):
    program = request.getfixturevalue(installed)
    variables = custom(tiny_base)
    run(program, "build", "custom", cwd=tmp_path, env=variables)
    assert run_in(docker, tag_of(variables), *GREET).stdout == "hello\n"
    report = json.loads(run(program, "check", tag_of(variables), "--format=json", cwd=tmp_path))
    assert report["summary"]["error"] == 0
    assert list(tmp_path.iterdir()) == []


def test_plain_bake_builds_what_init_wrote(
    docker, from_wheel, debian_image, tiny_base, custom, tmp_path
):
    run(from_wheel, "init", "our recipes", cwd=tmp_path)
    folder = tmp_path / "our recipes"
    written = {file.relative_to(folder) for file in folder.rglob("*") if file.is_file()}
    assert written == set(recipe_files())
    run(from_wheel, "lock", "--check", cwd=folder)

    variables = custom(tiny_base) | network.bake_variables(docker) | {"DEBIAN_IMAGE": debian_image}
    readable = [Path(variables["CONTRACT"]).parent, variables.get("CA_BUNDLE")]
    grants = ["--allow=network.host", *(f"--allow=fs.read={path}" for path in readable if path)]
    docker.run("buildx", "bake", *grants, "custom", cwd=folder, env=variables)
    assert run_in(docker, tag_of(variables), *GREET).stdout == "hello\n"
