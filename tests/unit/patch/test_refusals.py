"""Each refusal names its cause, and leaves every byte as it was."""

import errno
import os
from pathlib import Path

import pytest

from support.patches import CORE, FILES, FIXED_CORE, Project, diff, git

FIX = {"demo/core.py": FIXED_CORE}


def creating(name):
    return f"--- /dev/null\n+++ {name}\n@@ -0,0 +1 @@\n+X = 1\n".encode()


@pytest.mark.parametrize(
    "name",
    ["b/../x.py", "../x.py", "b/demo/../../x.py", "/x/demo/x.py", "b/other/x.py", "b/x.pth",
     "b/other/demo/x.py", "b/demo-1.0.dist-info/x", "b/sitecustomize.py", "b/demo/link/x.py"],
)  # fmt: skip
def test_a_path_outside_the_package(project, name):
    project.venv.install("other", files={"other/__init__.py": ""})
    (project.site / "demo/link").symlink_to(project.site / "other")
    project.add("001_total.patch", FIX)
    project.save("002_stray.patch", creating(name))
    assert "outside the package demo" in project.refused(2)


def test_another_distribution_s_file_in_a_namespace(tmp_path):
    project = Project(tmp_path, files={"ns/demo.py": "A = 1\n"})
    project.venv.install("other", files={"ns/other.py": "A = 1\n"})
    project.add("001_x.patch", {"ns/other.py": "A = 2\n"}, {"ns/other.py": "A = 1\n"})
    assert "belongs to other" in project.refused(2)


@pytest.mark.parametrize("name", ["csrc/ops.cu", "csrc/gen.py", "demo/k.cpp", "CMakeLists.txt"])
def test_compiled_source(project, name):
    project.add("001_kernel.patch", FIX | {name: "new\n"})
    error = project.refused(2)
    assert name in error and "would have no effect" in error


def test_source_that_is_compiled_at_run_time_can_be_declared(project):
    project.add("001_jit.patch", {"demo/k.cu": "new\n"}, header="Compiled-At-Run-Time: yes\n")
    project.applied()
    assert project.read("demo/k.cu") == "new\n"


def test_a_patch_of_nothing_but_tests(project):
    project.add("001_tests.patch", {"tests/test_x.py": "1\n", "tests/kernel.cu": "1\n"})
    assert "a wheel ships none of its files" in project.refused(2)


def test_binary_files_and_links(project):
    project.trees({"demo/blob": b"\0\1"})
    project.save("001_x.patch", git(project.folder, "diff", "--no-index", "--binary", "a", "b"))
    assert "demo/blob is a binary file" in project.refused(2)
    project.trees({})
    (project.folder / "b/demo/link").symlink_to("core.py")
    project.save("001_x.patch", git(project.folder, "diff", "--no-index", "a", "b"))
    assert "demo/link is a link" in project.refused(2)


def test_a_repeated_number(project):
    project.add("001_total.patch", FIX)
    project.add("001_other.patch", {"demo/new.py": "A = 1\n"})
    assert "001_other.patch and demo/001_total.patch repeat the number 001" in project.refused(2)


def test_overlapping_ranges_even_where_the_installed_version_has_one(project):
    project.add("001_total.1.patch", FIX, header="Applies-To: >=1,<2.5\n")
    project.add("001_total.2.patch", FIX, header="Applies-To: >=2\n")
    assert "overlap: both cover 2" in project.refused(2)


def test_a_failure_halfway_through_the_series_and_the_distributions(project):
    project.venv.install("zeta", files={"zeta/z.py": "A = 1\n"})
    project.add("001_total.patch", FIX)
    for name, old, new in (("001_ok.patch", 1, 2), ("002_bad.patch", 3, 4)):
        content = project.diff({"zeta/z.py": f"A = {new}\n"}, {"zeta/z.py": f"A = {old}\n"})
        project.save(name, content, distribution="zeta")
    error = project.refused(1)
    assert "zeta/002_bad.patch doesn't apply to zeta 1.0, after 001_ok.patch" in error
    assert "    -A = 3\n" in error and "fix: " in error


def test_no_fuzz(tmp_path):
    project = Project(tmp_path, files=FILES | {"demo/core.py": CORE.replace("t = 0", "t = 0.0")})
    project.add("001_total.patch", FIX)
    assert "line 7 is '    result = 0.0', and the hunk expects '    result = 0'" in project.refused(
        1
    )


def test_a_hunk_may_move_only_to_a_single_place(tmp_path):
    moved = Project(tmp_path / "moved", files={"demo/core.py": "\n\n" + CORE})
    moved.add("001_total.patch", FIX)
    moved.applied()
    assert moved.read() == "\n\n" + FIXED_CORE
    twice = Project(tmp_path / "twice", files={"demo/core.py": "\n\n" + CORE + CORE})
    twice.add("001_total.patch", FIX)
    assert "fits more than one place (lines 8 and 31)" in twice.refused(1)


def test_a_file_to_delete_or_create_must_be_as_expected(project):
    project.add("001_x.patch", {"demo/old.py": None}, {"demo/old.py": "OLD_0 = 0\n"})
    assert "deletes it, but it holds other lines" in project.refused(1)
    project.save("001_x.patch", creating("b/demo/old.py"))
    assert "creates it, but it exists" in project.refused(1)


def test_a_patch_that_leaves_a_syntax_error(project):
    project.add("001_x.patch", {"demo/core.py": CORE.replace("result = 0", "result = (")})
    assert "demo/core.py of demo 1.0 with a syntax error" in project.refused(1)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: b"", "holds no unified diff"),
        (lambda text: b"<html>Not found</html>", "holds no unified diff"),
        (lambda text: text[: text.index(b"\n+ ")], "ends in the middle of a hunk"),
        (lambda text: text.replace(b"\n+ ", b"\n+    pass\n+ "), "line 13: the hunk doesn't have"),
        (lambda text: text + b"+more\n", "more lines than its `@@` line counts"),
        (lambda text: text[text.index(b"@@") :], "follows no `---` and `+++` lines"),
        (lambda text: b"Applies-To: 1.0\n" + text, "'1.0' is not a version specifier"),
        (lambda text: b"Applies-To:\n" + text, "'' is not a version specifier"),
        (lambda text: b"Apply-To: >=2\n" + text, "did you mean Applies-To?"),
        (lambda text: b"Fixed in: 2\n" + text, "did you mean Fixed-In?"),
        (lambda text: b"Fixed-In: soon\n" + text, "'soon' is not a version"),
        (lambda text: b"Fixed-In: 2\nFixed-In: 3\n" + text, "Fixed-In is given twice"),
    ],
)
def test_a_malformed_patch(project, damage, message):
    project.save("001_total.patch", damage(project.diff(FIX)))
    error = project.refused(2)
    assert "demo/001_total.patch" in error and message in error


@pytest.mark.parametrize(
    ("option", "message"), [("-ru", "leaves out its content"), ("-rNU0", "has no context")]
)
def test_a_diff_that_says_too_little(project, option, message):
    project.trees(
        {"demo/new.py": "A = 1\n", "demo/core.py": CORE.replace("= 10\n", "= 10\nB = 1\n")}
    )
    project.save("001_x.patch", diff(project.folder, option, "a", "b"))
    assert message in project.refused(2)


@pytest.mark.parametrize(
    "name", ["demo/total.patch", "demo/001_x.diff", "demo/old/001_x.patch", "001_x.patch"]
)
def test_a_patch_is_never_passed_over(project, name):
    project.save(name, project.diff(FIX), distribution=".")
    assert name in project.refused(2)


@pytest.mark.parametrize("failing", ["core.py", "RECORD", "ledger.json"])
def test_a_full_disk_rolls_everything_back(project, monkeypatch, failing):
    project.add("001_x.patch", FIX | {"demo/a/new.py": "A = 1\n", "demo/old.py": None})
    replace = Path.replace

    def replace_or_fail(path, target):
        if target.name == failing:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", replace_or_fail)
    error = project.refused(2, "--ledger", project.folder / "share/ledger.json")
    assert f"{failing}: No space left on device; nothing was changed" in error
