"""Build, check, diff and publish on containerd's image store, which is Docker 29's default."""

import json
import os
import shlex
import shutil

import pytest

from bakeproof.host.docker.client import Docker
from bakeproof.host.tools import apt, state
from support.cli import bakeproof
from support.images import run_in
from support.tiny_stack import PATCH, build_tiny_base, custom_variables, tag_of

pytestmark = pytest.mark.skipif(
    apt.mirror() is None or os.geteuid() != 0, reason="needs root on Debian"
)


@pytest.fixture
def second_engine(docker, debian_image, python_image, tmp_path_factory):
    """A private engine of its own, which holds the tiny base and Debian."""
    home = tmp_path_factory.mktemp("home")
    (home / "tools").symlink_to(state.home() / "tools")
    base = build_tiny_base(docker, python_image)
    docker.run("save", f"--output={home}/images.tar", debian_image, base)
    env = {"BAKEPROOF_HOME": str(home), "BAKEPROOF_ENGINE_STORE": "containerd"}
    try:
        exports = bakeproof("engine", "env", env=env)
        assert exports.returncode == 0, exports.stderr
        words = shlex.split(exports.stdout)
        second = Docker({**env, **dict(word.split("=", 1) for word in words[1::2])})
        second.run("load", f"--input={home}/images.tar")
        yield second, base
    finally:
        assert bakeproof("engine", "down", env=env).returncode == 0
        shutil.rmtree(home)


def test_a_tiny_image_goes_all_the_way(second_engine, registry, tmp_path):
    docker, base = second_engine
    assert "containerd.snapshotter" in docker.run("info", "--format={{.DriverStatus}}").stdout
    assert docker.require_image(base)["RepoDigests"]
    # A selected builder that can't see the engine's images, and here can't even be reached.
    elsewhere = f"unix://{tmp_path}/absent.sock"
    docker.run("buildx", "create", "--name=elsewhere", "--driver=remote", elsewhere)

    def run(*args, env=None):
        settings = {**docker.settings, "BUILDX_BUILDER": "elsewhere", **(env or {})}
        result = bakeproof(*args, "--format=json", env=settings)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def build(name, greeting):
        variables = custom_variables(tmp_path / name, base, patch=PATCH.replace("hello", greeting))
        return tag_of(variables), run("build", "custom", env=variables)["images"][0]["id"]

    old, _ = build("old", "hello")
    _, replaced = build("new", "good day")
    new, identifier = build("new", "howdy")
    assert docker.require_image(new)["Id"] == identifier
    assert docker.inspect_image(replaced) is None
    code = "import vllm.greeting as g; print(g.GREETING)"
    assert run_in(docker, new, "python", "-c", code).stdout == "howdy\n"

    for flags in ((), ("--static",)):
        assert run("check", new, *flags)["summary"]["error"] == 0
    difference = run("diff", old, new)
    assert [patch["name"] for patch in difference["patches"]] == ["vllm/001_greeting.patch"]
    assert 0 < difference["pull"]["new_bytes"] < 200_000

    publish = ("publish", new, "--to", f"{registry}/containerd:v1")
    first, again = (run(*publish)["releases"][0] for _ in range(2))
    assert (first["new_revision"], again["new_revision"]) == (True, False)
    docker.run("rmi", new)
    docker.run("pull", f"{registry}/containerd:v1")
    assert run_in(docker, f"{registry}/containerd:v1", "python", "-c", code).stdout == "howdy\n"
