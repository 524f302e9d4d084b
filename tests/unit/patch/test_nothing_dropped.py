"""Every file and line among the patches is used, or refused by name."""

import json
import random
import shutil

import pytest
from packaging.version import Version

from bakeproof.patch.hunks import Conflict, apply_hunks, make_hunks
from bakeproof.patch.series import load_series
from support.dists import install, write_files
from support.patches import FILES, FIXED_CORE, change

SECOND = "--- a/demo/__init__.py\n+++ b/demo/__init__.py\n@@ -0,0 +1 @@\n+B = 2\n"


def each_line(prefix):
    return "".join(prefix + line for line in SECOND.splitlines(True))


@pytest.fixture
def project(project):
    project.add("001_total.patch", {"demo/core.py": FIXED_CORE})
    return project


@pytest.mark.parametrize(
    "name",
    [
        *("demo/002_b", "demo/002_b.pacth", "demo/002_b.txt", "demo/002_b.patch.1"),
        *("demo/002_b.patch ", "demo/.002_b.patch", "demo/002_b.patch.orig", "demo/old/b", "b"),
    ],
)
def test_a_misnamed_patch(project, name):
    write_files(project.patches, {name: SECOND.encode()})
    assert name in project.refused(2)


def test_other_files_are_named_unless_they_belong_there(project):
    usual = {"001_total.patch~": SECOND, "README.md": SECOND, "_shared.py": "", ".gitkeep": ""}
    write_files(project.patches / "demo", usual | {"notes.txt": "hi", "002_gone.proof.py": ""})
    (project.patches / "_later").mkdir()
    notices = project.applied().stderr.splitlines()[:-1]
    assert len(notices) == 3
    for name in ("notes.txt", "002_gone.proof.py", "_later"):
        assert any(name in notice for notice in notices)


@pytest.mark.parametrize(
    "addition",
    [
        *map(each_line, ("    ", "\t", "> ", "# ", "\x1b[1m", "\u00a0")),
        "*** a/demo/x.py\n--- b/demo/x.py\n***************\n*** 1 ****\n! A\n--- 1 ----\n! B\n",
        "1c1\n< A\n---\n> B\n",
        "+B = 2\n",
        "  diff --git a/demo/old.py b/demo/new.py\n  rename from demo/old.py\n",
    ],
)
def test_a_second_diff_that_would_not_be_read(project, addition):
    with (project.patches / "demo/001_total.patch").open("a") as patch:
        patch.write(f"\nand also\n{addition}")
    assert "demo/001_total.patch, line" in project.refused(2)


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ("Applies-To: >=1.0,<1.30\nFixed-In: 0.3\n", "below all of Applies-To"),
        ("Description: x\n# Fixed-In: 0.9\n", "Fixed-In is commented out"),
        ("#Fixed-In: 0.9\n", "Fixed-In is commented out"),
        ("Description: x\n# Applies-To: <1\n", "Applies-To is commented out"),
    ],
)
def test_a_header_that_would_leave_the_fix_out(project, header, cause):
    project.save("002_b.patch", SECOND.encode(), header)
    assert cause in project.refused(2)


def test_a_backport_does_not_speak_for_the_lines_after_one_that_needs_the_fix(project):
    project.save("002_b.1.patch", SECOND.encode(), "Applies-To: ==1.*\nFixed-In: 1.5\n")
    project.save("002_b.2.patch", SECOND.encode(), "Applies-To: ==2.*\n")
    fix = load_series(project.patches / "demo")[1]
    statuses = [fix.choose(str(Version(v)))[0] for v in ("1.4", "1.5", "2.0", "3.0")]
    assert statuses == ["applied", "fixed", "applied", "uncovered"]


def test_a_linked_folder_is_used_and_a_dangling_one_refused(project):
    (project.patches / "demo").rename(project.folder / "shared")
    (project.patches / "demo").symlink_to(project.folder / "absent")
    assert "demo is a link to" in project.refused(2)
    (project.folder / "shared").rename(project.folder / "absent")
    project.applied()
    assert project.read() == FIXED_CORE


@pytest.mark.parametrize("emptied", ["demo", "demo/001_total.patch"])
def test_a_named_series_that_nothing_holds(project, emptied):
    write_files(project.folder, {"c.toml": 'patches = ["demo"]'})
    options = ("--contract", project.folder / "c.toml", "--uncovered=warn")
    (project.patches / emptied).rename(project.folder / "aside")
    assert "the contract takes the patches of demo" in project.refused(2, *options)
    (project.folder / "aside").rename(project.patches / emptied)
    project.applied(*options)
    (project.patches / emptied).rename(project.folder / "aside")
    assert "kept" in project.applied(*options).stdout


def test_what_a_contract_leaves_out_is_printed_and_in_the_ledger(project):
    write_files(project.folder, {"c.toml": ""})
    ledger = project.folder / "ledger.json"
    result = project.applied("--contract", project.folder / "c.toml", "--ledger", ledger)
    assert "001_total.patch  left out: the contract doesn't name it" in result.stdout
    (left_out,) = json.loads(ledger.read_text())["left_out"]
    assert (left_out["name"], left_out["installed"]) == ("001_total.patch", True)
    project.applied("--ledger", ledger)
    assert json.loads(ledger.read_text())["left_out"] == []


def test_a_hot_fix_does_not_erase_a_patch_that_a_reinstall_dropped(project):
    options = ("--ledger", project.folder / "ledger.json")
    project.applied(*options)
    shutil.rmtree(project.info)
    install(project.site, "demo", "1.0", FILES)
    first = (project.patches / "demo/001_total.patch").read_bytes()
    change(project.patches / "demo", {"001_total.patch": None, "002_b.patch": SECOND})
    assert "demo/001_total.patch, which a later install" in project.refused(1, *options)
    project.applied(*options, "--prune", "--dry-run")
    project.save("001_total.patch", first)
    project.applied(*options)
    assert project.read() == FIXED_CORE


@pytest.mark.parametrize("seed", range(20))
def test_a_patch_that_was_mangled_at_random_is_whole_or_refused(project, seed):
    chance = random.Random(seed)
    lines = SECOND.splitlines(True)
    start = chance.randrange(len(lines) - 1)
    prefix = chance.choice([" ", "\t", "> ", "#", "\x1b[32m", "\ufeff", "x", ""])
    second = "".join([*lines[:start], *(prefix + line for line in lines[start:])])
    name = chance.choice(["001_total.patch"] * 3 + ["002_b.patch", "002_b", "2_b.patch", "b.diff"])
    with (project.patches / "demo" / name).open("a") as patch:
        patch.write(chance.choice(["", "\n", "text\n"]) + second)
    result = project.apply()
    if result.returncode:
        assert name in result.stderr
    else:
        assert (project.read(), project.read("demo/__init__.py")) == (FIXED_CORE, "B = 2\n")


@pytest.mark.parametrize("seed", range(5))
def test_hunks_of_a_large_table_are_true_and_small(seed):
    chance = random.Random(seed)
    old = [f"{n % 150 if n % 2 else chance.randrange(400)},\n" for n in range(20_000)]
    new = old[:]
    for _ in range(200):
        at = chance.randrange(len(new))
        new[at : at + chance.randrange(3)] = ["new\n"] * chance.randrange(3)
    before, after = "".join(old), "".join(new)
    hunks = make_hunks(before, after)
    assert apply_hunks("t", "top\n" + before, hunks[1:-1]).count("new") > 100
    assert apply_hunks("t", before, hunks) == after
    assert apply_hunks("t", after, [hunk.reversed() for hunk in hunks]) == before
    assert sum(line[0] != " " for hunk in hunks for line in hunk.lines) < 1000


@pytest.mark.parametrize(
    ("file", "reason"),
    [
        ("a b X c d e f g", "line 3 is 'X', which the hunk doesn't have"),
        ("z z a X Y b c d e f g", "line 4 is 'X', which the hunk doesn't have"),
        ("a b c d e X f g", "line 6 is 'X', which the hunk doesn't have"),
        ("z z a c d e f g", "the file lacks 'b', which the hunk expects before line 4"),
        ("a b c d e g z z", "the file lacks 'f', which the hunk expects before line 6"),
        ("z a b c X e f g", "line 5 is 'X', and the hunk expects 'd'"),
        ("z X b c d e f g", "line 2 is 'X', and the hunk expects 'a'"),
        ("a b c d e", "runs past the end"),
    ],
)
def test_a_conflict_points_at_the_line_that_differs(file, reason):
    old, new, text = (t.replace(" ", "\n") + "\n" for t in ("a b c d e f g", "a b c D e f g", file))
    with pytest.raises(Conflict) as raised:
        apply_hunks("f", text, make_hunks(old, new))
    assert reason in raised.value.reason
