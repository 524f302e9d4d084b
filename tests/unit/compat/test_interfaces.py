"""Programs written against the last release keep working."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from support.registry import free_port
from support.released import TODAY, lost_keys

COMMAND_LINES = Path(__file__).with_name("command_lines.py")


def output(result):
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_every_flag_and_choice_parses_to_the_same_values(release):
    lines = output(release.python(COMMAND_LINES, "list"))
    old, new = (
        json.loads(output(tree.python(COMMAND_LINES, "parse", input=lines)))
        for tree in (release, TODAY)
    )
    assert {"patch new 7 7 --version 7", "check 7 --format junit", "engine prune --all"} <= set(old)
    assert [line for line in old if new[line] == "refused"] == []
    changed = {
        (line, name): (value, new[line].get(name, "absent"))
        for line, values in old.items()
        for name, value in values.items()
        if new[line].get(name, "absent") != value
    }
    assert changed == {}


def test_the_version_is_printed_in_the_same_form(release):
    for tree in (release, TODAY):
        assert re.fullmatch(r"bakeproof \d\S*\n", tree.bakeproof("--version"))


@pytest.mark.parametrize(
    "line",
    [
        "no-such-command",
        "check --root absent",
        "check --root . --contract absent.toml",
        "patch apply --patches absent",
        "relink --contract absent.toml",
        "doctor -- no-such-server",
        "lock --check",
        "ci subject absent.json",
    ],
)
def test_a_job_that_cannot_be_done_exits_2(release, line, tmp_path):
    for tree in (release, TODAY):
        assert tree.bakeproof(*line.split(), cwd=tmp_path, status=2) == ""


def test_the_doctor_gives_the_same_outcomes(release):
    router = ["vllm-router", "--host", "127.0.0.1", "--port", free_port()]
    router += ["--prometheus-host", "127.0.0.1", "--prometheus-port", free_port()]
    router += ["--worker-urls", f"http://127.0.0.1:{free_port()}", "not a URL"]
    old, new = (
        json.loads(tree.bakeproof("doctor", "--format=json", "--", *router, status=1))
        for tree in (release, TODAY)
    )

    def outcomes(report):
        return {(row["check"], row["status"], row["outcome"]) for row in report["checks"]}

    assert ("worker", "error", "refused") in outcomes(old)
    assert outcomes(old) <= outcomes(new)
    assert not lost_keys(old, new)
    assert new["schema"] == 1


def test_pytest_finds_every_smoke_check_under_its_name(release, tmp_path):
    def names(tree):
        options = ("--pyargs", "bakeproof.smoke", "--image", "any", "--collect-only", "--quiet")
        listing = output(tree.python("-m", "pytest", *options, cwd=tmp_path))
        return set(re.findall(r"test_\w+\.py::\w+", listing))

    old = names(release)
    assert "test_programs.py::test_vllm_starts" in old
    assert old - names(TODAY) == set()


def make(tree, *args):
    command = ["make", "--no-print-directory", *args]
    return output(subprocess.run(command, cwd=tree.path, capture_output=True, text=True))


def test_make_has_every_target(release):
    targets = re.findall(r"make (\S+)", make(release, "help"))
    assert "test-fast" in targets
    for target in targets:
        # A name that is left in .PHONY alone would succeed, and do nothing.
        assert make(TODAY, "--dry-run", "--silent", target), target


def test_make_passes_its_variables_on(release):
    for tree in (release, TODAY):
        commands = make(tree, "--dry-run", "images", "demo", "TARGETS=cuda cpu", "BASES=registry")
        assert re.search(r"bakeproof build .*--bases registry .*cuda cpu", commands)
        assert re.search(r"BAKEPROOF_BASES=registry .*bakeproof demo", commands)


def test_the_compose_recipes_keep_their_names_and_variables(release):
    def variables(tree):
        files = (tree.path / "deploy").glob("*.yaml")
        texts = {file.name: file.read_text() for file in files}
        return {*texts, *re.findall(r"(?<!\$)\$\{(\w+)", "".join(texts.values()))}

    assert {"cuda-nixl.yaml", "VLLM_IMAGE"} <= variables(release)
    assert variables(release) - variables(TODAY) == set()
