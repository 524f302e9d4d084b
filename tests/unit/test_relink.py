"""`bakeproof relink` on real ELF files, judged by readelf and the real loader."""

import itertools
import os
import re
import shutil
import subprocess
import sys

import pytest

from bakeproof.cli.main import main
from bakeproof.elf.dynamic import read_elf
from bakeproof.pyenv.record import file_digest
from bakeproof.relink import apply
from bakeproof.relink.patchelf import Patchelf
from bakeproof.relink.run_path import RunPath
from support.dists import Venv, fake_python, install, install_editable
from support.killing import contents, run_killed

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("gcc"), reason="needs Linux and gcc"
)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Libraries that need their neighbour transport.so, by the run path they were linked with."""
    folder = tmp_path_factory.mktemp("built")

    def link(name, source, *options):
        command = ["gcc", "-shared", "-fPIC", "-nostdlib", "-xc", "-", "-o", name, *options]
        subprocess.run(command, input=source, text=True, cwd=folder, check=True)
        return (folder / name).read_bytes()

    def engine(*options):
        source = "int move(void); int engine(void) { return move(); }"
        return link("engine.so", source, "-L.", "-l:transport.so", *options)

    return {
        "transport": link("transport.so", "int move(void) { return 7; }"),
        "none": engine(),
        "rpath": engine("-Wl,--disable-new-dtags,-rpath,/build/lib"),
        "runpath": engine("-Wl,--enable-new-dtags,-rpath,/build/lib"),
        "empty element": engine("-Wl,--enable-new-dtags,-rpath,:$ORIGIN"),
    }


@pytest.fixture
def library(built, tmp_path):
    def place(name="libengine.so", kind="none"):
        file = tmp_path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(built[kind])
        (file.parent / "transport.so").write_bytes(built["transport"])
        return file

    return place


@pytest.fixture
def relink(capsys):
    def run(*args):
        status = main(["relink", *map(str, args)])
        return subprocess.CompletedProcess(args, status, *capsys.readouterr())

    return run


def contract(folder, *matches, add="$ORIGIN", optional=False):
    rule = "[[relink]]\nmatch = '{}'\nadd = ['{}']\noptional = {}\n"
    file = folder / "contract.toml"
    file.write_text("".join(rule.format(match, add, str(optional).lower()) for match in matches))
    return file


def run_paths(file):
    listing = subprocess.check_output(["readelf", "-d", file], text=True, env={"LC_ALL": "C"})
    return dict(re.findall(r"\((R\w*PATH)\).*\[(.*)\]", listing))


def load(file):
    code = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).engine())"
    result = subprocess.run([sys.executable, "-Sc", code, file], capture_output=True, text=True)
    return result.stdout + result.stderr


def snapshot(folder):
    return {
        path: (path.stat().st_ino, path.stat().st_mtime_ns, path.read_bytes())
        if path.is_file()
        else None
        for path in folder.rglob("*")
    }


def test_a_library_loads_only_after_the_repair(library, relink):
    file = library()
    assert "transport.so: cannot open shared object file" in load(file)
    result = relink("--add", "$ORIGIN", file)
    assert (result.returncode, result.stdout) == (0, f"{file}: RUNPATH $ORIGIN (was none)\n")
    assert load(file) == "7\n"


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("none", {"RUNPATH": "$ORIGIN"}),
        ("rpath", {"RPATH": "/build/lib:$ORIGIN"}),
        ("runpath", {"RUNPATH": "/build/lib:$ORIGIN"}),
        ("empty element", {"RUNPATH": "$ORIGIN"}),
    ],
)
def test_it_appends_to_the_same_kind_of_entry(library, relink, kind, expected):
    file = library(kind=kind)
    relink("--add", "$ORIGIN", file)
    assert run_paths(file) == expected


def test_other_spellings_of_a_folder_are_not_added():
    before = RunPath("RUNPATH", ("$ORIGIN", "/opt/lib/"))
    after = before.appended(["${ORIGIN}/", "$ORIGIN/.", "/opt//lib", "$ORIGIN/..", "$ORIGIN/.."])
    assert after.folders == ("$ORIGIN", "/opt/lib/", "$ORIGIN/..")


def test_a_second_run_writes_nothing_and_needs_no_patchelf(library, relink, tmp_path, monkeypatch):
    rules = contract(tmp_path, library())
    relink("--contract", rules)
    before = snapshot(tmp_path)
    monkeypatch.delattr(Patchelf, "find")
    result = relink("--contract", rules)
    assert (result.returncode, result.stdout) == (0, "")
    assert snapshot(tmp_path) == before


def test_a_dry_run_writes_nothing(library, relink, tmp_path):
    file = library()
    before = snapshot(tmp_path)
    assert "RUNPATH $ORIGIN" in relink("--dry-run", "--add", "$ORIGIN", file).stdout
    assert snapshot(tmp_path) == before


def test_links_stay_links_and_the_file_changes_once(library, relink, tmp_path):
    file = library("libengine.so.1")
    (tmp_path / "libengine.so").symlink_to(file.name)
    (tmp_path / "libscript.so").write_text("INPUT(libengine.so.1)")
    result = relink("--contract", contract(tmp_path, f"{tmp_path}/lib*"))
    assert result.stdout == f"{file}: RUNPATH $ORIGIN (was none)\n"
    assert (tmp_path / "libengine.so").is_symlink()


def test_a_hard_link_keeps_its_content_and_the_file_its_mode(library, relink, built, tmp_path):
    file = library()
    os.link(file, tmp_path / "cached")
    if os.geteuid() == 0:
        os.chown(file, 1000, 1001)
    file.chmod(0o2555)
    before = file.stat()
    relink("--add", "$ORIGIN", file)
    after = file.stat()
    assert run_paths(file)
    assert (tmp_path / "cached").read_bytes() == built["none"]
    assert (after.st_mode, after.st_uid, after.st_gid) == (0o102555, before.st_uid, before.st_gid)


def test_a_relative_match_is_found_in_import_folders_and_record_stays_true(built, relink, tmp_path):
    venv = Venv(tmp_path / "venv")
    records = [
        venv.install(name, files={"moon/deep/engine.so": built["none"]}) / "RECORD"
        for name in ("moon", "moon-twin")
    ]
    relink("--contract", contract(tmp_path, "moon/**/*.so"), "--python", venv.python)
    file = venv.site / "moon/deep/engine.so"
    assert run_paths(file) == {"RUNPATH": "$ORIGIN"}
    for record in records:
        row = f"moon/deep/engine.so,{file_digest(file)},{file.stat().st_size}"
        assert row in record.read_text().splitlines()


def test_an_editable_install_gains_no_record_row(built, relink, tmp_path):
    venv = Venv(tmp_path / "venv")
    files = {"moon/__init__.py": "", "moon/engine.so": built["none"]}
    record = install_editable(venv.site, "moon", "1.0", tmp_path / "checkout", files) / "RECORD"
    before = record.read_text()
    relink("--contract", contract(tmp_path, "moon/*.so"), "--python", venv.python)
    assert run_paths(tmp_path / "checkout/moon/engine.so")
    assert record.read_text() == before


def test_under_a_root_no_link_leads_outside(library, built, relink, tmp_path):
    outside = library("outside/libengine.so")
    root = tmp_path / "root"
    site = fake_python(root)
    install(site, "moon", files={"moon/engine.so": built["none"]})
    (site / "moon/linked.so").symlink_to(outside)
    result = relink("--root", root, "--contract", contract(tmp_path, "moon/*.so"))
    assert result.stdout.startswith("/usr/local/lib/python3.12/site-packages/moon/engine.so: ")
    assert file_digest(site / "moon/engine.so") in (site / "moon-1.0.dist-info/RECORD").read_text()
    assert outside.read_bytes() == built["none"]


def test_a_rule_that_matches_nothing_stops_every_rule(library, relink, tmp_path):
    matches = (library(), "/no/such/lib*.so")
    rules = contract(tmp_path, *matches)
    before = snapshot(tmp_path)
    result = relink("--contract", rules)
    assert result.returncode == 1
    assert "/no/such/lib*.so" in result.stderr and "optional = true" in result.stderr
    assert snapshot(tmp_path) == before
    assert relink("--contract", contract(tmp_path, *matches, optional=True)).returncode == 0


@pytest.mark.parametrize(
    ("second_call", "cause"),
    [("echo no room >&2; exit 1", "no room"), ("exit 0", "did not give"), (': >"$3"', "did not")],
)
def test_when_patchelf_fails_or_lies_nothing_changes(
    library, relink, tmp_path, monkeypatch, second_call, cause
):
    files = [library("libs/liba.so"), library("libs/libb.so")]
    wrapper = tmp_path / "patchelf"
    wrapper.write_text(
        f'#!/bin/sh\nif [ -e "$0.ran" ]; then {second_call}; exit; fi\n'
        f': >"$0.ran"; exec "{Patchelf.find().program}" "$@"\n'
    )
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    before = snapshot(tmp_path / "libs")
    result = relink("--add", "$ORIGIN", *files)
    assert result.returncode == 2
    assert cause in result.stderr and "libb.so" in result.stderr
    assert snapshot(tmp_path / "libs") == before


def test_a_change_beyond_the_run_path_is_refused(library, relink, tmp_path, monkeypatch):
    file = library("libs/liba.so")
    wrapper = tmp_path / "patchelf"
    real = Patchelf.find().program
    wrapper.write_text(f'#!/bin/sh\n"{real}" "$@" && "{real}" --remove-needed transport.so "$3"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    before = snapshot(tmp_path / "libs")
    result = relink("--add", "$ORIGIN", file)
    assert result.returncode == 2 and "changed the needed libraries" in result.stderr
    assert snapshot(tmp_path / "libs") == before


def test_what_relocates_itself_is_passed_over_by_name(relink, tmp_path):
    folder = tmp_path / "bin"
    folder.mkdir()
    for name, options in {"static": ["-static-pie"], "linked": []}.items():
        command = ["gcc", *options, "-xc", "-", "-o", folder / name]
        subprocess.run(command, input="int main(void) { return 0; }", text=True, check=True)
    shutil.copy(read_elf(folder / "linked").interpreter, folder / "loader")
    result = relink("--contract", contract(tmp_path, f"{folder}/*"))
    assert result.stdout == f"{folder}/linked: RUNPATH $ORIGIN (was none)\n"
    assert f"passed over {folder}/static" in result.stderr
    assert f"passed over {folder}/loader" in result.stderr
    subprocess.run([folder / "static"], check=True)
    subprocess.run([folder / "loader", folder / "linked"], check=True)


def test_a_run_killed_at_any_write_is_finished_by_the_next(built, relink, tmp_path):
    def fresh(name):
        files = {"moon/a.so": built["none"], "moon/b.so": built["rpath"]}
        install(fake_python(tmp_path / name), "moon", files=files)
        return ["--root", tmp_path / name, "--contract", contract(tmp_path, "moon/*")]

    assert relink(*fresh("whole")).returncode == 0
    for write in itertools.count(1):
        args = fresh(f"killed-{write}")
        if not run_killed(["relink", *args], write):
            break
        assert relink(*args).returncode == 0
        assert contents(args[1]) == contents(tmp_path / "whole"), write
    assert write > 10


def test_record_is_true_where_a_package_is_an_absolute_link(built, relink, tmp_path):
    site = fake_python(tmp_path)
    record = install(site, "moon", files={"moon/engine.so": built["none"]}) / "RECORD"
    (site / "moon").rename(tmp_path / "elsewhere")
    (site / "moon").symlink_to("/elsewhere")
    relink("--root", tmp_path, "--contract", contract(tmp_path, "moon/*.so"))
    file = tmp_path / "elsewhere/engine.so"
    rows = [row for row in record.read_text().splitlines() if "engine" in row]
    assert rows == [f"moon/engine.so,{file_digest(file)},{file.stat().st_size}"]
    assert run_paths(file)


def test_an_interrupt_before_record_puts_the_libraries_back(built, relink, tmp_path, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    venv = Venv(tmp_path / "venv")
    venv.install("moon", files={"moon/engine.so": built["none"]})
    before = snapshot(venv.site)
    monkeypatch.setattr(apply, "updated_record", interrupt)
    result = relink("--contract", contract(tmp_path, "moon/*.so"), "--python", venv.python)
    assert result.returncode == 130
    assert snapshot(venv.site) == before


@pytest.mark.parametrize(
    ("args", "status", "cause"),
    [
        (["--add", "", "libengine.so"], 2, "single quotes"),
        (["--add", "$$ORIGIN", "libengine.so"], 2, "one dollar sign"),
        (["--add", "lib", "libengine.so"], 2, "working directory"),
        (["--add", "/a:/b", "libengine.so"], 2, "isn't one folder"),
        (["--add", "/a", "libengine.so", "absent.so"], 2, "no such file"),
        (
            ["--add", "/a", "libengine.so", "notes.txt"],
            2,
            "notes.txt is not a dynamically linked ELF file",
        ),
        (["--add", "/a", "."], 2, "not a dynamically linked ELF file"),
        (["--add", "/a", "libengine.so", "cut.so"], 1, "cut.so, which is damaged"),
        (["--add", "/a"], 2, "at least one FILE"),
        (["--add", "/a", "--root", "absent", "libengine.so"], 2, "absent does not exist"),
        (["--add", "/a", "--python", "./absent", "libengine.so"], 2, "not a Python"),
        (["--contract", "absent.toml"], 2, "absent.toml"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(
    library, relink, tmp_path, monkeypatch, args, status, cause
):
    (tmp_path / "cut.so").write_bytes(library().read_bytes()[:200])
    (tmp_path / "notes.txt").write_text("not a library")
    monkeypatch.chdir(tmp_path)
    before = snapshot(tmp_path)
    result = relink(*args)
    assert (result.returncode, result.stdout) == (status, "")
    assert cause in result.stderr
    assert snapshot(tmp_path) == before
