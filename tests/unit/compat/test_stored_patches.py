"""Patches, ledgers and locks of the last release mean the same today."""

import json
import re
import shutil
from dataclasses import asdict

import pytest

from bakeproof.install.pins import parse_lock
from support.dists import fake_python, install, write_files
from support.index import add_wheel, serve_index
from support.released import TODAY, lost_keys, lost_values
from support.tiny_stack import PATCH

LEDGER = "/usr/share/bakeproof/patches.json"
CHANGED_FILE = re.compile(r"^--- a/(\S+)\n\+\+\+ .*\n((?:(?!--- )[-+ @\n].*\n?)+)", re.MULTILINE)
PRINT_PINS = """
import dataclasses, json, pathlib, sys
from bakeproof.install.lockfile import parse_lock
locks = [parse_lock(pathlib.Path(file).read_text()) for file in sys.argv[1:]]
print(json.dumps([[dataclasses.asdict(pin) for pin in lock] for lock in locks]))
"""


def files_before(patch):
    """The files that a diff changes, with its own old lines and blank ones between the hunks."""
    files = {}
    for name, hunks in CHANGED_FILE.findall(patch):
        lines = []
        for line in hunks.splitlines():
            if start := re.match(r"@@ -(\d+)", line):
                lines += [""] * (int(start[1]) - 1 - len(lines))
            elif not line.startswith("+"):
                lines.append(line[1:])
        files[name] = "\n".join([*lines, ""]).encode()
    return files


def sources(root):
    return {file.relative_to(root): file.read_bytes() for file in root.rglob("*.py")}


def apply(tree, root, patches, *options):
    tree.bakeproof("patch", "apply", "--root", root, "--patches", patches, *options)
    return json.loads((root / LEDGER[1:]).read_text())


def test_every_patch_makes_the_same_change_and_ledger(release, tmp_path):
    patches = sorted(release.path.glob("patches/*/*.patch"))
    assert patches
    for patch in patches:
        folder, distribution, text = tmp_path / patch.name, patch.parent.name, patch.read_text()
        write_files(folder, {f"patches/{distribution}/{patch.name}": patch.read_bytes()})
        version = re.search(r"^Applies-To: [>=]=(\d+(\.\d+)*)", text, re.M)[1]
        for name in ("old", "new"):
            install(fake_python(folder / name), distribution, version, files_before(text))
        old = apply(release, folder / "old", folder / "patches", "--ledger", LEDGER)
        new = apply(TODAY, folder / "new", folder / "patches", "--ledger", LEDGER)
        assert [row["status"] for row in old["patches"]] == ["applied"]
        assert not lost_values(old, new), patch
        assert sources(folder / "new") == sources(folder / "old"), patch


@pytest.fixture
def patched(release, tmp_path):
    """An unpacked image that the release has patched, and the file that it changed."""
    root = tmp_path / "root"
    site = fake_python(root)
    install(site, "vllm", "0.23.0", {"vllm/greeting.py": 'GREETING = "hi"\n'})
    write_files(tmp_path, {"patches/vllm/001_greeting.patch": PATCH})
    apply(release, root, tmp_path / "patches", "--ledger", LEDGER)
    return root, site / "vllm/greeting.py"


def test_a_ledger_is_carried_on(patched, tmp_path):
    root, greeting = patched
    old = json.loads((root / LEDGER[1:]).read_text())
    shutil.rmtree(tmp_path / "patches")
    farewell = "--- /dev/null\n+++ b/vllm/farewell.py\n@@ -0,0 +1 @@\n+FAREWELL = 1\n"
    write_files(tmp_path, {"patches/vllm/002_farewell.patch": farewell})
    new = apply(TODAY, root, tmp_path / "patches")
    assert not lost_values(old, new)
    assert [row["name"] for row in new["patches"]] == ["001_greeting.patch", "002_farewell.patch"]

    # Only what the release stored beside the package can tell how to take its patch out.
    apply(TODAY, root, tmp_path / "patches", "--prune")
    assert greeting.read_text() == 'GREETING = "hi"\n'


def test_the_gate_holds_an_image_to_its_ledger(patched, tmp_path):
    root, greeting = patched
    write_files(tmp_path, {"contract.toml": 'patches = ["vllm"]\n'})
    command = ("check", "--root", root, "--static", "--contract", tmp_path / "contract.toml")
    TODAY.bakeproof(*command, "--patches", tmp_path / "patches")
    greeting.write_text('GREETING = "hi"\n')
    report = json.loads(TODAY.bakeproof(*command, "--format=json", status=1))
    assert "patch" in {row["check"] for row in report["findings"] if row["severity"] == "error"}


def test_patch_status_gives_the_same_answers(release, tmp_path):
    misfit = PATCH.replace("GREETING", "WELCOME")
    write_files(tmp_path / "patches/vllm", {"001_fits.patch": PATCH, "002_misfit.patch": misfit})
    add_wheel(tmp_path / "index", "vllm", "0.24.0", {"vllm/greeting.py": 'GREETING = "hi"\n'})
    command = ("patch", "status", "--static", "--version=0.24.0", "--format=json")
    with serve_index(tmp_path / "index") as index:
        options = {"cwd": tmp_path, "env": {"PACKAGE_INDEX": index}, "status": 1}
        old, new = (json.loads(tree.bakeproof(*command, **options)) for tree in (release, TODAY))
    for answer in (old, new):
        assert [row["status"] for row in answer["patches"]] == ["applies", "conflicts"]
    assert not lost_keys(old, new)


def test_every_lock_gives_the_same_pins(release):
    locks = [file.with_suffix(".lock") for file in release.path.glob("dockerfiles/*/*.in")]
    old = json.loads(release.python("-c", PRINT_PINS, *locks).stdout)
    pins = [[asdict(pin) for pin in parse_lock(lock.read_text())] for lock in locks]
    new = json.loads(json.dumps(pins))  # so that tuples are lists on both sides
    assert locks and all(old)
    assert not lost_values(old, new)
