"""The real overlay on a tiny base: what must stop a build, and what a stop leaves behind."""

import json
import os
import platform
import re
import signal
import subprocess
import sys

import pytest

from support.cli import REPOSITORY, bakeproof
from support.images import run_in
from support.recipes import copy_recipes
from support.tiny_stack import (
    CONTRACT,
    PATCH,
    RELINK,
    build_tiny_base,
    custom_variables,
    tag_of,
)


@pytest.fixture(scope="module")
def base(docker, python_image):
    return build_tiny_base(docker, python_image)


@pytest.fixture(scope="module")
def healthy(base, tmp_path_factory):
    variables = custom_variables(tmp_path_factory.mktemp("healthy"), base)
    result = bakeproof("build", "custom", env=variables)
    assert result.returncode == 0, result.stderr
    assert tag_of(variables) in result.stdout
    return variables


@pytest.fixture
def fails(docker, healthy):
    """Builds onto the healthy image's tag, and gives the message of a stop that left it there."""

    def build(variables, status=1, **options):
        before = docker.require_image(tag_of(healthy))["Id"]
        env = {**variables, "CUSTOM_TAG": healthy["CUSTOM_TAG"]}
        result = bakeproof("build", "custom", env=env, **options)
        assert result.returncode == status, result.stderr
        assert docker.require_image(tag_of(healthy))["Id"] == before
        assert result.stdout == "" and "Traceback" not in result.stderr
        return result.stderr

    return build


def test_the_image_is_patched_relinked_and_keeps_its_report(docker, base, healthy):
    code = "import mooncake, vllm.greeting as g; print(g.GREETING)"
    assert "ascend_transport.so" in run_in(docker, base, "python", "-c", code, check=False).stderr
    assert run_in(docker, tag_of(healthy), "python", "-c", code).stdout == "hello\n"
    report = run_in(docker, tag_of(healthy), "cat", "/usr/share/bakeproof/report.json").stdout
    assert [f for f in json.loads(report)["findings"] if f["severity"] == "error"] == []


def test_no_router(docker, python_image, tmp_path, fails):
    message = fails(custom_variables(tmp_path, build_tiny_base(docker, python_image, router=False)))
    assert "vllm-router" in message and "not installed" in message


def test_the_relink_left_out(base, tmp_path, fails):
    message = fails(custom_variables(tmp_path, base, contract=CONTRACT))
    assert "ascend_transport.so not found" in message and "[[relink]]" in message
    shown = re.search(r"```text\n(.*?)```", (REPOSITORY / "README.md").read_text(), re.DOTALL)[1]
    for line in shown.replace(
        "x86_64", platform.machine().replace("arm64", "aarch64")
    ).splitlines():
        assert line in message


def test_a_patch_that_does_not_apply(base, tmp_path, fails):
    message = fails(custom_variables(tmp_path, base, patch=PATCH.replace('"hi"', '"hey"')))
    assert "001_greeting.patch" in message and '"hey"' in message


def test_a_version_that_no_patch_covers(docker, python_image, tmp_path, fails):
    variables = custom_variables(tmp_path, build_tiny_base(docker, python_image, vllm="0.99.0"))
    # `custom` only warns. Our own targets leave UNCOVERED at the overlay's default.
    recipes = copy_recipes(tmp_path / "recipes")
    (recipes / "docker-bake.override.hcl").write_text(
        'target "custom" {\n args = { UNCOVERED = "error" }\n}\n'
    )
    message = fails(variables, cwd=recipes)
    assert "001_greeting" in message and "0.99.0" in message


def test_a_dead_entrypoint(docker, python_image, tmp_path, fails):
    base = build_tiny_base(docker, python_image, extra='ENTRYPOINT ["/start.sh"]')
    assert "/start.sh" in fails(custom_variables(tmp_path, base))


def test_a_malformed_contract(base, tmp_path, fails):
    message = fails(
        custom_variables(tmp_path, base, contract="[require]\nimprots = []\n"), status=2
    )
    assert "improts" in message and "imports" in message and message.count("error:") == 1


def test_after_an_interrupt_the_next_run_succeeds(docker, base, tmp_path):
    slow = CONTRACT.replace("commands = [", f'commands = ["sleep 3.{os.getpid()}", ') + RELINK
    variables = custom_variables(tmp_path, base, contract=slow)
    docker.run("image", "rm", tag_of(variables), check=False)
    with subprocess.Popen(
        [sys.executable, "-m", "bakeproof", "build", "custom", "--verbose"],
        cwd=REPOSITORY,
        env={**os.environ, **variables},
        stderr=subprocess.PIPE,
        text=True,
    ) as build:
        assert any("001_greeting" in line for line in build.stderr)
        build.send_signal(signal.SIGINT)
        assert "Traceback" not in build.stderr.read()
    assert build.returncode == 130
    assert docker.inspect_image(tag_of(variables)) is None
    assert bakeproof("build", "custom", env=variables).returncode == 0
    assert docker.inspect_image(tag_of(variables))


def test_a_rebuild_leaves_no_old_image_behind(docker, base, tmp_path):
    ids = []
    for greeting in ("good day", "good night"):
        variables = custom_variables(tmp_path, base, patch=PATCH.replace("hello", greeting))
        result = bakeproof("build", "custom", "--format=json", env=variables)
        ids.append(json.loads(result.stdout)["images"][0]["id"])
    assert [bool(docker.inspect_image(image)) for image in ids] == [False, True]
