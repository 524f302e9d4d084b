"""What native findings hold for programs to read, and what the trace says."""

import logging
from dataclasses import replace

import pytest

from bakeproof.check.finding import ContractEdit
from bakeproof.check.rules.native import check_native, diagnosis
from bakeproof.contract.model import Waiver
from bakeproof.elf.writer import write_library
from support.dists import fake_python, install, write_files
from support.native import subject_of


class Tree:
    def __init__(self, root):
        self.root = root
        self.site = fake_python(root)

    def library(self, path, machine="aarch64", **options):
        path = self.root / path.lstrip("/")
        return write_library(path, path.name, (), machine, **options)

    def package(self, name, stems=("_C",), **options):
        """Install a package of extensions, and return the path of its folder in the image."""
        built = self.library("/built.so", **options)
        files = {f"{name}/{stem}.so": built.read_bytes() for stem in stems}
        install(self.site, name, files={f"{name}/__init__.py": "", **files})
        built.unlink()
        return f"/{self.site.relative_to(self.root)}/{name}"

    def check(self, env=None, **contract):
        return check_native(subject_of(self.root, env, machine="aarch64", **contract))


@pytest.fixture
def tree(tmp_path):
    return Tree(tmp_path)


@pytest.mark.parametrize(
    ("options", "check", "code"),
    [
        ({"needed": ["libgone.so"]}, "library", "library-not-found"),
        ({"machine": "x86_64"}, "library", "wrong-architecture"),
        ({"imports": ["gone"]}, "symbol", "symbol-undefined"),
        ({"needed": ["libcudart.so.12"]}, "toolkit", "toolkit-mismatch"),
        ({"runpath": "/tmp/build"}, "runpath", "runpath-unsafe"),
    ],
)
def test_a_finding_has_its_code_and_its_package(tree, options, check, code):
    tree.library("/usr/lib/libcudart.so.13")
    tree.package("My_Pkg", **options)
    [found] = tree.check(distributions=["my-pkg"])
    assert (found.check, found.code, found.package, found.edits) == (check, code, "my-pkg", ())


def test_the_loaders_settings_have_codes_and_no_package(tree):
    write_files(tree.root, {"etc/ld.so.cache": "junk"})
    tree.library("/opt/stubs/libcuda.so.1")
    found = tree.check({"LD_LIBRARY_PATH": "/opt/stubs:", "LD_PRELOAD": "libgone.so"})
    assert [(one.code, one.package) for one in found] == [
        ("driver-shadowed", ""),
        ("library-path-unsafe", ""),
        ("preload-not-found", ""),
        ("loader-cache-damaged", ""),
    ]


def test_every_file_gets_an_edit_though_the_hint_shows_four(tree):
    tree.library("/opt/deps/libdep.so")
    stems = [f"_{letter}" for letter in "abcdef"]
    folder = tree.package("pkg", stems, needed=["libdep.so"])
    [found] = tree.check(distributions=["pkg"])
    assert found.edits == tuple(
        ContractEdit("relink", (("match", f"{folder}/{stem}.so"), ("add", ("/opt/deps",))))
        for stem in stems
    )
    assert found.hint.count("; [[relink]]") == 3
    assert found.hint.endswith(" and 2 more")


def test_merging_does_not_hang_on_a_hints_wording(tree, monkeypatch):
    diagnose = diagnosis.Diagnoser.diagnose

    def reworded(*arguments):
        found = diagnose(*arguments)
        return replace(found, fix=f"use {found.fix}")

    monkeypatch.setattr(diagnosis.Diagnoser, "diagnose", reworded)
    tree.library("/opt/deps/libdep.so")
    tree.package("pkg", ["_a", "_b"], needed=["libdep.so"])
    [found] = tree.check(distributions=["pkg"])
    assert len(found.edits) == found.hint.count("use [[relink]]") == 2


def test_a_relink_is_not_offered_for_another_toolkit(tree):
    tree.library("/usr/lib/libcudart.so.13")
    tree.library("/opt/old/libcudart.so.12")
    tree.package("pkg", needed=["libcudart.so.12"])
    [found] = tree.check(distributions=["pkg"])
    assert (found.code, found.edits) == ("toolkit-mismatch", ())


def test_a_drivers_library_is_mended_by_listing_it(tree):
    tree.package("pkg", needed=["libcuda.so.1"])
    [found] = tree.check(distributions=["pkg"])
    assert found.edits == (ContractEdit("host", (("libraries", ("libcuda.so.1",)),)),)
    assert tree.check(distributions=["pkg"], host_libraries=("libcuda.so.1",)) == []


def test_a_waiver_for_one_package_does_not_take_in_another(tree):
    for name in ("one", "two"):
        tree.package(name, needed=["libgone.so"])
    assert len(tree.check(distributions=["one", "two"])) == 1
    waiver = Waiver(code="library-not-found", package="one", reason="unused")
    found = tree.check(distributions=["one", "two"], waivers=(waiver,))
    assert [finding.package for finding in found] == ["one", "two"]


def test_the_trace_tells_each_search_and_each_excuse(tree, caplog):
    caplog.set_level(logging.DEBUG, "bakeproof")
    tree.library("/usr/lib/libhere.so")
    tree.library("/opt/kernel.so", machine="x86_64")
    folder = tree.package("pkg", needed=["libhere.so", "libgone.so"], runpath="/opt/lib")
    tree.check()
    for line in (
        f"libgone.so: searching RUNPATH of {folder}/_C.so (/opt/lib)",
        "libgone.so: searching ld.so.cache",
        f"libgone.so: not found, for {folder}/_C.so",
        f"libhere.so: found at /usr/lib/libhere.so, for {folder}/_C.so",
        f"a fault in {folder}/_C.so is only a warning: nothing requires it",
        "excused /opt/kernel.so: it is code for x86_64, which nothing here runs or imports",
    ):
        assert line in caplog.messages
