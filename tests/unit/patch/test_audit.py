"""The gate's `patch` check."""

import shutil
from types import SimpleNamespace

import pytest

from bakeproof.check.rules.patches import audit_patches
from bakeproof.contract.model import Contract
from bakeproof.core.rootfs import Root
from bakeproof.pyenv.environment import PythonEnv
from support.dists import fake_python, install
from support.patches import FILES, FIXED_CORE, change, run_patch

LEDGER = "/usr/share/bakeproof/patches.json"


@pytest.fixture
def image(project):
    folder = project.folder / "root"
    site = fake_python(folder)
    install(site, "demo", "1.0", FILES)
    project.add("001_total.patch", {"demo/core.py": FIXED_CORE, "demo/old.py": None})

    def apply(*options):
        options = ["--patches", project.patches, "--root", folder, "--ledger", LEDGER, *options]
        assert run_patch("apply", *options).returncode == 0

    def audit(patches=project.patches, names=("demo",)):
        root = Root(folder)
        python = PythonEnv.discover(root, {"PATH": "/usr/local/bin"})
        findings = audit_patches(root, python, Contract(patches=names), patches)
        return "\n".join(f"{finding.severity.value}: {finding.message}" for finding in findings)

    return SimpleNamespace(folder=folder, site=site, apply=apply, audit=audit)


def test_a_patch_that_should_be_there(project, image):
    assert "error: demo/001_total.patch should be applied to demo 1.0" in image.audit()
    assert "error: the contract takes the patches of demo" in image.audit(None)
    left_out = "warning: demo is installed, and its patches were left out: 001_total"
    assert image.audit(names=("absent",)) == left_out
    image.apply()
    assert image.audit() == image.audit(None) == ""
    project.add("001_total.patch", {"demo/core.py": FIXED_CORE})
    assert "error: demo/001_total.patch has been edited" in image.audit()


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"demo/core.py": "A = 1\n"}, "core.py has changed"),
        ({"demo/core.py": None}, "core.py is gone"),
        ({"demo/old.py": ""}, "old.py is back"),
    ],
)
def test_a_patched_file_changed_since(image, files, message):
    image.apply()
    change(image.site, files)
    assert image.audit(None).endswith(f"{message} since it was patched by demo/001_total.patch")


def test_a_later_install_drops_the_patches(image):
    image.apply()
    shutil.rmtree(image.site)
    install(image.site, "demo", "1.1", FILES)
    expected = "error: demo 1.1 was installed after patching, which dropped 001_total.patch"
    assert image.audit(None, names=()) == expected


def test_an_uncovered_version_is_a_warning_only_where_it_was_allowed(project, image):
    image.apply()
    project.add("002_new.patch", {"demo/new.py": "A = 1\n"}, header="Applies-To: <1\n")
    assert image.audit() == "error: no patch of demo/002_new covers demo 1.0"
    image.apply("--uncovered=warn")
    expected = "warning: demo/002_new.patch was left out: no range covers demo 1.0"
    assert image.audit() == image.audit(None) == expected


@pytest.mark.parametrize("content", ["", "[]", '{"schema": 1, "python": 3}'])
def test_a_damaged_ledger(image, content):
    image.apply()
    (image.folder / LEDGER[1:]).write_text(content)
    assert image.audit().startswith("error: the patch ledger is damaged")
