import json

import pytest

from support.cli import bakeproof
from support.ship_images import SITE, distribution


@pytest.fixture(scope="module")
def files():
    files = distribution("free", "1.0") | distribution("silent", "2.0")
    files[f"{SITE}/free-1.0.dist-info/METADATA"] += "License-Expression: MIT AND Zlib\n"
    return files


@pytest.mark.parametrize("architecture", ["amd64", "arm64"])
def test_the_sbom_is_written_and_its_licences_are_summed_up(images, files, tmp_path, architecture):
    image = images.build("scratch", files, options=[f"--platform=linux/{architecture}"])
    result = bakeproof("sbom", image, "--format=json", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout) == {
        "schema": 1,
        "image": image,
        "sbom": "sbom.spdx.json",
        "packages": 2,
        "licences": {"MIT": ["free 1.0"], "Zlib": ["free 1.0"], "unknown": ["silent 2.0"]},
    }
    spdx = json.loads((tmp_path / "sbom.spdx.json").read_text())
    assert {"free", "silent"} < {package["name"] for package in spdx["packages"]}


def test_the_summary_as_text(images, files, tmp_path):
    image = images.build("scratch", files)
    result = bakeproof("sbom", image, "--output", tmp_path / "named.json")
    rows = [line.split() for line in result.stdout.splitlines()]
    assert ["1", "unknown", "silent", "2.0"] in rows
    assert f"2 packages in {image}; the SBOM is in {tmp_path}/named.json" in result.stdout


@pytest.mark.parametrize(
    ("output", "reason"),
    [("old.json", "no such image"), ("absent/new.json", "no folder absent"), (".", "not a file")],
)
def test_a_refusal_changes_no_file(tmp_path, output, reason):
    (tmp_path / "old.json").write_text("kept")
    result = bakeproof("sbom", "bakeproof-test/absent:1", "--output", output, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert reason in result.stderr
    assert [file.read_text() for file in tmp_path.iterdir()] == ["kept"]
