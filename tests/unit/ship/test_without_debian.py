"""GitHub's runners are Ubuntu, where bakeproof has no Debian mirror to fetch programs from."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from bakeproof.host.docker import engine
from bakeproof.host.tools import programs, state
from support.cli import REPOSITORY

FROM_DEBIAN = re.compile(r"\b(debian_tree|debian_program|apt\.unpack)\(")


@pytest.fixture
def on_a_runner(tmp_path):
    """Runs a script with no apt-get, and with none of the Debian packages fetched earlier."""
    engine.client()
    programs.ensure("crane")
    (tools := tmp_path / "home/tools").mkdir(parents=True)
    for tool in (state.home() / "tools").iterdir():
        if not tool.name.startswith("debian-"):
            (tools / tool.name).symlink_to(tool)
    (path := tmp_path / "bin").mkdir()
    for folder in map(Path, os.get_exec_path()):
        for program in folder.glob("*"):
            if program.name != "apt-get" and not os.path.lexists(path / program.name):
                (path / program.name).symlink_to(program)
    env = {
        **os.environ,
        "BAKEPROOF_HOME": str(tools.parent),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{path}",
        "PYTHONPATH": str(REPOSITORY / "tests"),
        "GITHUB_OUTPUT": str(tmp_path / "outputs"),
        "BASE": "HEAD",
    }

    def run(script):
        command = ["bash", "-eo", "pipefail", "-c", script]
        return subprocess.run(command, cwd=REPOSITORY, env=env, capture_output=True, text=True)

    return run


def test_the_tests_registry_starts_where_debians_cannot_be_had(on_a_runner, tmp_path):
    debians = "from bakeproof.host.tools.programs import *; debian_tree('docker-registry')"
    assert "has no Debian mirror" in on_a_runner(f'python -c "{debians}"').stderr
    (tmp_path / "start.py").write_text(
        "from support.registry import Registry\n"
        f"with Registry({str(tmp_path / 'registry')!r}) as registry: print(registry.tags('none'))"
    )
    result = on_a_runner(f"python '{tmp_path}/start.py'")
    assert result.stdout == "{}\n", result.stderr


@pytest.mark.parametrize("workflow", ["pull-request", "release"])
def test_the_plan_gives_each_output_that_later_jobs_read(on_a_runner, tmp_path, workflow):
    text = (REPOSITORY / f".github/workflows/{workflow}.yml").read_text()
    plan = yaml.safe_load(text)["jobs"]["plan"]
    (step,) = [step for step in plan["steps"] if step.get("id") == "matrix"]
    result = on_a_runner(step["run"])
    assert result.returncode == 0, result.stderr
    given = {line.partition("=")[0] for line in (tmp_path / "outputs").read_text().splitlines()}
    assert set(re.findall(r"needs\.plan\.outputs\.(\w+)", text)) == set(plan["outputs"]) <= given


def test_only_the_stand_ins_for_docker_and_its_base_come_from_debian():
    """A runner has an engine, and pulls the base. It doesn't run tests/full."""
    folders = ("src", "tests/support", "tests/unit", "tests/engine", "tests/images")
    files = [file for folder in folders for file in (REPOSITORY / folder).rglob("*.py")]
    files = [REPOSITORY / "tests/conftest.py", *files]
    users = {file.name for file in files if FROM_DEBIAN.search(file.read_text())}
    assert users == {"programs.py", "private_engine.py", "debian_base.py", Path(__file__).name}
