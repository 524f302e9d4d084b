"""The install steps, with the real uv against an index on loopback."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from bakeproof.core.errors import BakeproofError, FaultError
from bakeproof.install import additions, slim, wheels
from bakeproof.install.pins import Pin
from bakeproof.install.self_copy import copy_self
from bakeproof.pyenv.record import file_digest, parse_record
from support.dists import Venv, install, install_editable, write_files
from support.index import add_wheel, serve_index

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these steps run inside images")


@pytest.fixture
def base(tmp_path, monkeypatch):
    index = tmp_path / "index"
    add_wheel(index, "router", "1.0", {"router/__init__.py": "X = 1\n"}, requires=["web", "json5"])
    add_wheel(index, "picky", "1.0", requires=["web>=2"])
    for name in ("web", "json5", "dashboard", "never"):
        add_wheel(index, name, "1.0")
        add_wheel(index, name, "2.0")
    with serve_index(index) as url:
        monkeypatch.setenv("UV_DEFAULT_INDEX", url)
        monkeypatch.setenv("UV_NO_CACHE", "1")
        monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
        yield Venv(tmp_path / "venv")


def chosen(base, *wanted, lock=()):
    return additions.choose(base.discover(), list(map(Requirement, wanted)), lock)


def versions(pins):
    return {pin.name: pin.version for pin in pins}


def test_a_vendors_build_is_kept_and_its_own_gaps_are_left(base, tmp_path):
    install_editable(
        base.site, "web", "1.0+vendor", tmp_path / "web", {"web.py": ""}, requires=["never"]
    )
    assert versions(chosen(base, "router")) == {"router": "1.0", "json5": "2.0"}


def test_extras_are_added_at_the_bases_version(base):
    base.install(
        "ray", "2.48", extras=["default"], requires=["never", "dashboard<2; extra == 'default'"]
    )
    assert versions(chosen(base, "ray[default]")) == {"dashboard": "1.0"}


def test_the_lock_is_preferred_where_the_base_allows(base):
    base.install("web", "1.0")
    lock = [Pin("router", "1.0", "", (), ())]
    lock += [Pin("web", "2.0", "", (), ("router",)), Pin("json5", "1.0", "", (), ("router",))]
    assert versions(chosen(base, "router", lock=lock)) == {"router": "1.0", "json5": "1.0"}


def test_an_addition_that_would_move_the_base_is_refused(base):
    base.install("web", "1.0")
    with pytest.raises(FaultError, match=r"(?s)can't add picky.*web>=2"):
        chosen(base, "picky")


def test_a_layer_is_compiled_and_bears_no_date(base, tmp_path):
    (tmp_path / "pins").write_text("".join(pin.render() for pin in chosen(base, "router")))
    records = wheels.install(str(base.python), tmp_path / "pins")
    (base.site / "router/empty/too").mkdir(parents=True)
    wheels.finish_layer(str(base.python), records, tmp_path)
    assert {path.stat().st_mtime for path in [base.site, *base.site.rglob("*")]} == {315532800}
    trace = subprocess.run([base.python, "-vc", "import router"], capture_output=True, text=True)
    assert f"matches {base.site}/router/__init__.py" in trace.stderr


def installed(base, tmp_path, files):
    add_wheel(tmp_path / "index", "mixed", "1.0", files)
    (tmp_path / "pins").write_text("".join(pin.render() for pin in chosen(base, "mixed")))
    return wheels.install(str(base.python), tmp_path / "pins")


def test_a_file_that_is_not_python_is_passed_over_and_the_rest_is_compiled(base, tmp_path):
    files = {"old.py": "print 'a'", "template.py": "{% if a %}", "nul.py": "\0"}
    files |= {f"good{number}.py": "" for number in range(20)}
    records = installed(base, tmp_path, {f"mixed/{name}": text for name, text in files.items()})
    wheels.finish_layer(str(base.python), records, tmp_path)
    compiled = {file.name.partition(".")[0] for file in base.site.rglob("*.pyc")}
    assert compiled == {f"good{number}" for number in range(20)}


def test_a_compiler_that_is_killed_stops_the_step(base, tmp_path):
    records = installed(base, tmp_path, {"mixed.py": ""})
    (tmp_path / "dies").write_text("#!/bin/sh\nkill -9 $$\n")
    (tmp_path / "dies").chmod(0o755)
    with pytest.raises(BakeproofError, match="killed by signal 9"):
        wheels.finish_layer(str(tmp_path / "dies"), records, tmp_path)


def test_bytecode_that_cannot_be_written_stops_the_step(base, tmp_path):
    records = installed(base, tmp_path, {"mixed/a.py": ""})
    (base.site / "mixed/__pycache__").write_text("a file in the folder's place")
    with pytest.raises(BakeproofError, match="exited with 1"):
        wheels.finish_layer(str(base.python), records, tmp_path)


def test_top_level_names_are_declared_and_record_lists_them(base, tmp_path):
    files = {"pkg/deep/a.py": "", "single.py": "", "fast.abi3.so": "", "pkg.libs/x.so": ""}
    add_wheel(tmp_path / "index", "silent", "1.0", {**files, "hook.pth": ""})
    add_wheel(tmp_path / "index", "said", "1.0", {"b.py": ""}, metadata={"top_level.txt": "own\n"})
    pins = chosen(base, "silent", "said")
    (tmp_path / "pins").write_text("".join(pin.render() for pin in pins))
    said, silent = wheels.install(str(base.python), tmp_path / "pins")

    assert said.with_name("top_level.txt").read_text() == "own\n"
    declared = silent.with_name("top_level.txt")
    assert declared.read_text() == "fast\npkg\nsingle\n"
    listed = {base.site / e.path: e.digest for e in parse_record(silent.read_bytes()).entries}
    assert listed[declared] == file_digest(declared)


def test_a_wheel_with_another_hash_is_refused(base, tmp_path):
    forged = [replace(pin, hashes=(f"sha256:{'0' * 64}",)) for pin in chosen(base, "web")]
    (tmp_path / "pins").write_text("".join(pin.render() for pin in forged))
    with pytest.raises(BakeproofError, match="couldn't install"):
        wheels.install(str(base.python), tmp_path / "pins")
    assert list(base.site.iterdir()) == []


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
def test_slimming_spares_nvidia_and_keeps_record_true(tmp_path):
    source = "const char pad[1 << 20] = {1}; int answer(void) { return 42; }"
    library = tmp_path / "lib.so"
    subprocess.run(
        ["gcc", "-g3", "-shared", "-xc", "-", "-o", library], input=source, text=True, check=True
    )
    content = library.read_bytes()
    site = tmp_path / "site"
    infos = [
        install(site, name, "1", {f"{name}/lib.so": content}) for name in ("a", "b", "nvidia_c")
    ]
    slim.shrink([info / "RECORD" for info in infos])

    assert b".debug_info" not in (site / "a/lib.so").read_bytes()
    assert not (site / "a/lib.so").samefile(site / "b/lib.so")
    assert (site / "nvidia_c/lib.so").read_bytes() == content
    call = f"import ctypes; exit(ctypes.CDLL({str(site / 'a/lib.so')!r}).answer())"
    assert subprocess.run([sys.executable, "-c", call]).returncode == 42
    entries = [e for info in infos for e in parse_record((info / "RECORD").read_bytes()).entries]
    assert [e for e in entries if e.digest and e.digest != file_digest(site / e.path)] == []


def test_identical_data_files_are_stored_once(tmp_path):
    infos = [install(tmp_path, name, "1", {f"{name}/table": "x" * 70_000}) for name in "ab"]
    slim.shrink([info / "RECORD" for info in infos])
    assert (tmp_path / "a/table").samefile(tmp_path / "b/table")


def test_copying_bakeproof_again_touches_only_what_changed(tmp_path):
    source, library = tmp_path / "source", tmp_path / "library"
    write_files(source, {f"bakeproof/{name}.py": "" for name in ("same", "new", "old", "host/x")})
    copy_self(source, library, tmp_path / "launcher")
    os.utime(library / "bakeproof/same.py", (1, 1))
    (source / "bakeproof/old.py").unlink()
    (source / "bakeproof/new.py").write_text("changed")
    copy_self(source, library, tmp_path / "launcher")
    assert {f.name: f.read_text() for f in library.rglob("*.py")} == {
        "same.py": "",
        "new.py": "changed",
    }
    assert (library / "bakeproof/same.py").stat().st_mtime == 1


def test_unused_files_go_with_their_rows_but_none_of_nvidias(tmp_path, capsys):
    names = ("triton", "nvidia-cupti")
    files = ("__init__.py", "lib/cupti.a")
    records = [
        install(tmp_path, name, files={f"{name}/{file}": "x" for file in files}) / "RECORD"
        for name in names
    ]
    slim.drop(records, ["*/lib/*.a"])
    assert [file.parent.parent.name for file in tmp_path.rglob("*.a")] == ["nvidia-cupti"]
    assert ["cupti.a" in record.read_text() for record in records] == [False, True]
    assert [file.name for file in (tmp_path / "triton").iterdir()] == ["__init__.py"]
    assert "left out 1 files: */lib/*.a" in capsys.readouterr().err
