"""With a cache, the static checks find what they find without one, and read less."""

import logging
import os

import pytest

from bakeproof.check.cache import MAX_FILES, Section
from bakeproof.check.rules.calls import check_calls
from bakeproof.check.rules.features.reach import reached_files
from support.cli import bakeproof
from support.dists import fake_python, install, write_files
from support.python_checks import subject_in

HOST = {
    "host/__init__.py": "from .api import Base, serve",
    "host/api.py": "def serve(port): ...\nclass Base:\n    def step(self, a): ...\n"
    "    def run(self):\n        self.step(1)",
    "host/extra.py": "",
}
PLUGIN = {
    "plugin/__init__.py": "from . import use, setup",
    "plugin/use.py": "import host, host.extra\nhost.serve(port=1)\n"
    "class Own(host.Base):\n    def step(self, a): ...",
    "plugin/setup.py": "",
}
RENAMED = HOST["host/api.py"].replace("port", "door")
# Each changes what is found. None takes a file away.
EDITS = {
    "a callee's parameter": {"host/api.py": RENAMED},
    "a re-export": {"host/__init__.py": "from .api import Base"},
    "a base's call": {
        "host/api.py": HOST["host/api.py"].replace("a)", "a, b)").replace("(1)", "(1, 2)")
    },
    "the caller": {"plugin/setup.py": "import host\nhost.serve()"},
    "a module gone": {"host/extra.py": None},
    "a new module": {"plugin/later.py": "from host import gone"},
    "a package that hides a module": {"host/api/__init__.py": RENAMED},
    "a file that doesn't parse": {"host/api.py": "import (\n)x = = 1\ndef serve(port): ..."},
    "an absent package": {"plugin/setup.py": "import absent"},
}


@pytest.fixture
def site(tmp_path):
    site = fake_python(tmp_path / "root")
    install(site, "host", files=HOST)
    install(site, "plugin", files=PLUGIN, requires=["host"])
    install(site, "other", files={"other.py": "import host"}, requires=["host"])
    return site


@pytest.fixture
def both(tmp_path, site):
    """Checks with the cache and without it, and returns the result that both must give."""

    def run():
        cold, cached = (
            check_calls(subject_in(tmp_path / "root", {}, "other", imports=("plugin",)), cache)
            for cache in (None, tmp_path / "cache")
        )
        assert cached == cold
        return cold

    (tmp_path / "cache").mkdir()
    return run


def edit(site, files):
    """A changed file keeps its time, as it does in a reproducible build."""
    for name, text in files.items():
        if text is None:
            (site / name).unlink()
        else:
            write_files(site, {name: text})
            os.utime(site / name, (0, 0))


@pytest.mark.parametrize("change", EDITS)
def test_an_edit_and_its_undoing_are_seen(site, both, change):
    edit(site, HOST | PLUGIN)
    healthy = both()
    assert healthy.findings == []
    edit(site, EDITS[change])
    assert both() != healthy
    both()
    edit(site, {name: (HOST | PLUGIN).get(name) for name in EDITS[change]})
    assert both() == healthy


def test_a_replacement_in_an_untouched_file_still_excuses(site, both):
    edit(site, {"other.py": "import host.api\nhost.serve = host.api.serve = lambda port: 0"})
    both()
    edit(site, {"host/api.py": RENAMED})
    excused = both()
    edit(site, {"other.py": "import host"})
    assert len(both().findings) > len(excused.findings)


def test_only_what_an_edit_touched_is_screened_again(tmp_path, site, caplog):
    def screened():
        caplog.clear()
        check_calls(subject_in(tmp_path / "root", {}, "plugin", "other"), tmp_path)
        return {row.args[0] for row in caplog.records if row.name.endswith("screening")}

    caplog.set_level(logging.DEBUG)
    assert screened() >= {"plugin", "other"}
    assert screened() == set()
    edit(site, {"plugin/setup.py": "level = 1"})
    assert screened() == {"plugin"}


def test_a_damaged_cache_counts_as_absent(tmp_path, site, both):
    edit(site, {"host/api.py": RENAMED})
    found = both()
    (file,) = (tmp_path / "cache").iterdir()
    for content in (b"", b"text", file.read_bytes()[:40]):
        file.write_bytes(content)
        assert both() == found


def test_a_new_import_is_reached(tmp_path, site):
    def reached(cache):
        subject = subject_in(tmp_path / "root", {}, imports=("other",))
        return reached_files(subject, subject.python, (), cache)

    before = reached(tmp_path)
    edit(site, {"other.py": "import plugin"})
    assert before < reached(tmp_path) == reached(None)


def test_old_sections_make_way(tmp_path):
    for key in range(MAX_FILES + 3):
        Section(tmp_path, "calls", key).save({"key": key})
    assert len(list(tmp_path.iterdir())) == MAX_FILES


def test_a_cache_that_cannot_be_a_folder_is_refused(tmp_path, site):
    (tmp_path / "file").touch()
    result = bakeproof("check", "--root", tmp_path / "root", "--cache", tmp_path / "file")
    assert result.returncode == 2
    assert f"cache folder {tmp_path}/file" in result.stderr
