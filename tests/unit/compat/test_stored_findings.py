"""Contracts, waivers, baselines and reports of the last release mean the same today."""

import glob
import json
import platform
import shutil

import pytest
import tomli

from bakeproof.check.report.model import dump_report, parse_report
from bakeproof.elf.writer import write_library
from support.dists import fake_python, install, write_files
from support.released import TODAY, lost_keys, lost_values

CONTRACT = 'inherited = "warn"\n[require]\ndistributions = ["app"]\n'


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """An unpacked image with a fault for each of several checks."""
    root = tmp_path_factory.mktemp("root")
    site = fake_python(root)
    files = {
        "app/__init__.py": "import dep\nfrom . import native\ndep.run(1, speed=2)\n",
        "app/native.so": "",
        "app/deleted.py": "",
    }
    install(site, "app", "1.0", files, requires=["dep>=2", "absent"])
    install(site, "dep", "1.0", {"dep.py": "def run(job): pass\n"})
    (site / "app/deleted.py").unlink()
    machine = platform.machine().replace("arm64", "aarch64")
    write_library(site / "app/native.so", "native.so", [], machine, needed=["libabsent.so.1"])
    return root


def check(tree, root, *options, status):
    command = ("check", "--root", root, "--static", "--format=json", *options)
    return json.loads(tree.bakeproof(*command, status=status))


def verdicts(report):
    return sorted((row["check"], row["path"], row["severity"]) for row in report["findings"])


@pytest.fixture(scope="module")
def contract(tmp_path_factory):
    folder = tmp_path_factory.mktemp("contract")
    write_files(folder, {"contract.toml": CONTRACT})
    return folder / "contract.toml"


@pytest.fixture(scope="module")
def released_report(release, root, contract):
    report = check(release, root, "--contract", contract, status=1)
    assert {row["check"] for row in report["findings"]} >= {"library", "package", "files", "call"}
    return report


def test_a_report_has_the_same_keys_and_verdicts(released_report, root, contract):
    report = check(TODAY, root, "--contract", contract, status=1)
    assert not lost_keys(released_report, report)
    assert verdicts(report) == verdicts(released_report)
    assert (report["schema"], report["contract"]) == (1, "given")


def test_a_stored_report_opens_whole(released_report):
    stored = {**released_report, "passed": ["import app"]}
    reopened = json.loads(dump_report(parse_report(json.dumps(stored), "report.json")))
    del stored["bakeproof"]  # the version of whoever writes it
    assert not lost_values(stored, reopened)


@pytest.mark.parametrize("field", ["message", "path"])
def test_waivers_excuse_the_same_findings(release, released_report, root, field, tmp_path):
    matches = {(row["check"], glob.escape(row[field])) for row in released_report["findings"]}
    waivers = [
        f'[[waive]]\ncheck = "{name}"\nmatch = {json.dumps(match)}\nreason = "Known."\n'
        for name, match in sorted(matches)
    ]
    contract = tmp_path / "contract.toml"
    contract.write_text(CONTRACT + "".join(waivers))
    old, new = (check(tree, root, "--contract", contract, status=0) for tree in (release, TODAY))
    assert old["summary"]["waived"] == len(released_report["findings"])
    assert verdicts(new) == verdicts(old)


def test_a_baseline_excuses_the_same_findings(release, root, contract, tmp_path):
    baseline = tmp_path / "baseline.json"
    release.bakeproof("check", "--root", root, "--contract", contract, "--write-baseline", baseline)
    options = ("--contract", contract, "--baseline", baseline)
    old, new = (check(tree, root, *options, status=0) for tree in (release, TODAY))
    assert verdicts(new) == verdicts(old)

    # As an image keeps them, with no flag to name them.
    image = shutil.copytree(root, tmp_path / "image", symlinks=True)
    check(release, image, *options, "--keep", image / "usr/share/bakeproof", status=0)
    kept = check(TODAY, image, status=0)
    assert (kept["contract"], verdicts(kept)) == ("kept", verdicts(old))


def test_every_contract_opens_whole(release, root, tmp_path):
    write_files(tmp_path, {"manual/contract.toml": release.example("contract.md", "toml")})
    shutil.copy(release.path / "dockerfiles/common.toml", tmp_path)
    example = tmp_path / "manual/contract.toml"
    shipped = [f for f in release.path.glob("dockerfiles/*/*.toml") if f.name != "layers.toml"]
    assert shipped
    for file in (example, *shipped):
        command = ("check", "--root", root, "--contract", file, "--print-contract")
        old, new = (tomli.loads(tree.bakeproof(*command)) for tree in (release, TODAY))
        assert old["require"]
        assert not lost_values(old, new), file
