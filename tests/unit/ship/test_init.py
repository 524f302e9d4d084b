import os
import shutil
from pathlib import Path

import pytest
import tomli

from bakeproof.cli.main import main
from bakeproof.core.errors import BakeproofError
from bakeproof.host.build import init
from support.cli import REPOSITORY


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def files(tmp_path):
    source = tmp_path / "source"
    source.write_text("ours")
    return {Path(name): source for name in ("a", "sub/b", "sub/deeper/c")}


def test_writes_the_recipes_and_can_be_run_twice(tmp_path, capsys):
    folder = tmp_path / "new" / "our recipes"
    assert main(["init", str(folder)]) == 0
    for name in ("docker-bake.hcl", "dockerfiles/Dockerfile", "src/bakeproof/cli/main.py"):
        assert (folder / name).read_bytes() == (REPOSITORY / name).read_bytes()
    assert list(folder.glob("patches/vllm/*.patch"))
    assert os.access(folder / "dockerfiles/tools/bin/apt-install", os.X_OK)
    assert not list(folder.rglob("__pycache__"))

    assert main(["init", str(folder)]) == 0
    assert "already holds these recipes" in capsys.readouterr().out


def test_the_wheel_carries_what_init_writes():
    settings = tomli.loads((REPOSITORY / "pyproject.toml").read_text())
    included = settings["tool"]["hatch"]["build"]["targets"]["wheel"]["force-include"]
    assert included == {name: f"bakeproof/recipes/{name}" for name in init.RECIPES}


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("a", lambda path: path.write_text("theirs")),
        ("a", Path.mkdir),
        ("a", lambda path: path.symlink_to("nowhere")),
        ("sub", lambda path: path.write_text("a file where a folder goes")),
    ],
)
def test_anything_in_the_way_stops_it_before_it_writes(tmp_path, files, name, make):
    folder = tmp_path / "team"
    folder.mkdir()
    make(folder / name)
    before = snapshot(folder)
    with pytest.raises(BakeproofError, match="nothing was written") as refusal:
        init.write_recipes(folder, files)
    assert refusal.value.message.endswith(f"\n  {folder / name}")
    assert snapshot(folder) == before


def test_adds_only_what_is_missing(tmp_path, files):
    folder = tmp_path / "team"
    init.write_recipes(folder, files)
    (folder / "sub/b").unlink()
    (folder / "notes").write_text("theirs")
    assert init.write_recipes(folder, files) == [Path("sub/b")]
    assert (folder / "notes").read_text() == "theirs"


def test_a_full_disk_leaves_nothing_behind(tmp_path, files, monkeypatch):
    def fill_up(source, copy):
        if (tmp_path / "team/sub/deeper").exists():
            raise OSError("No space left on device")

    monkeypatch.setattr(shutil, "copyfileobj", fill_up)
    with pytest.raises(OSError, match="No space"):
        init.write_recipes(tmp_path / "team", files)
    assert not (tmp_path / "team").exists()
