"""Which patch a version gets, and which folders an environment gets."""

import pytest
from packaging.version import Version

from bakeproof.patch.folders import patch_folders, require_named
from bakeproof.patch.header import parse_header, shared_version
from bakeproof.patch.series import load_series
from support.cli import REPOSITORY
from support.dists import write_files
from support.patches import CORE, FIXED_CORE, Project, run_patch

FIX = {"demo/core.py": FIXED_CORE}


def header(*lines):
    return parse_header(lines, "test")


@pytest.mark.parametrize("specifier", [">=0.23,<0.24", "==0.23.*", "~=0.23.0", "==0.23.0"])
def test_ranges_match_local_dev_and_rc_versions(specifier):
    covers = header(f"Applies-To: {specifier}").covers
    for version in ("0.23.0", "0.23.0+empty", "0.23.0rc1", "0.23.0.dev5+g1a2b", "0.23.0.post1"):
        assert covers(Version(version))
    for version in ("0.22.9", "0.24.0", "0.24.0rc1", "0.24.0.dev1"):
        assert not covers(Version(version))


def test_a_pre_release_of_the_fixed_version_is_not_taken_as_fixed():
    is_fixed = header("Fixed-In: 0.28.0").is_fixed
    assert is_fixed(Version("0.28.0+cpu")) and not is_fixed(Version("0.28.0.dev3"))


@pytest.mark.parametrize(
    ("first", "second", "overlap"),
    [
        (">=1,<2", ">=2", False),
        (">=1,<=2", ">=2", True),
        (">1,<1.0.1", ">1", True),
        ("==1.*", "~=1.4", True),
        (">=1,!=1.*", "<3", True),
        ("==1.2.*", "!=1.2.*", False),
        ("<1", "<2", True),
        (">=1.0rc2", "==1.0rc3", True),
    ],
)
def test_overlap(first, second, overlap):
    headers = (header(f"Applies-To: {specifier}") for specifier in (first, second))
    assert (shared_version(*headers) is not None) == overlap


@pytest.mark.parametrize(
    ("version", "expected"),
    [("1.0+empty", FIXED_CORE), ("2.1rc1", FIXED_CORE + "TWO = 2\n"), ("4.0", CORE)],
    ids=["first line", "second line", "fixed"],
)
def test_each_version_line_gets_its_own_text(tmp_path, version, expected):
    project = Project(tmp_path, version)
    project.add("001_total.1.patch", FIX, header="Applies-To: ==1.*\n")
    second = {"demo/core.py": FIXED_CORE + "TWO = 2\n"}
    project.add("001_total.2.patch", second, header="# applies-to: >=2,\n#  <3\n# Fixed-In: 4\n")
    project.applied()
    assert project.read() == expected


def test_an_uncovered_version_stops_unless_told_to_warn(project):
    project.add("001_new.patch", {"demo/new.py": "A = 1\n"})
    project.add("002_total.patch", FIX, header="Applies-To: <1\nFixed-In: 2\n")
    error = project.refused(1)
    assert "no patch of demo/002_total covers demo 1.0" in error and "patch status" in error
    assert "warning: no patch of demo/002_total" in project.applied("--uncovered=warn").stderr
    assert (project.read(), project.read("demo/new.py")) == (CORE, "A = 1\n")


def contract(project, text):
    write_files(project.folder, {"contract.toml": text})
    return "--contract", project.folder / "contract.toml"


def test_a_contract_chooses_the_folders(project):
    project.venv.install("other", files={"other/x.py": "A = 1\n"})
    project.add("001_total.patch", FIX)
    for name in ("other", "absent"):
        content = project.diff({f"{name}/x.py": "A = 2\n"}, {f"{name}/x.py": "A = 1\n"})
        project.save("001_x.patch", content, distribution=name)

    required = 'patches = ["demo", "absent"]\nrequire.distributions = ["absent"]'
    assert "absent isn't installed" in project.refused(1, *contract(project, required))
    assert "has none of absent" in project.refused(2, *contract(project, 'patches = ["absent"]'))
    result = project.applied(*contract(project, 'patches = ["demo", "absent"]'))
    assert "absent isn't installed" in result.stderr and "other is left out" in result.stderr
    assert (project.read(), project.read("other/x.py")) == (FIXED_CORE, "A = 1\n")


def test_a_named_folder_must_exist(project):
    (project.patches / "demo").rename(project.patches / "demos")
    assert "has no such folder" in project.refused(2, *contract(project, 'patches = ["demo"]'))


def test_a_folder_that_no_contract_names(project):
    project.add("001_total.patch", FIX)
    project.save("001_x.patch", project.diff(FIX), distribution="other")
    options = [*contract(project, 'patches = ["demo"]'), "--other-contracts", project.folder]
    assert f"no contract names {project.patches}/other" in project.refused(2, *options)
    write_files(project.folder, {"backend/contract.toml": 'patches = ["Other"]'})
    project.applied(*options)


def test_a_missing_folder_or_python(project):
    assert "no such folder" in run_patch("apply", "--patches", project.folder / "nope").stderr
    assert "is not a Python interpreter" in project.refused(2, "--python", project.folder / "nope")


def test_our_own_patches_are_named_described_proved_and_documented():
    require_named(REPOSITORY / "patches", (REPOSITORY / "dockerfiles").glob("*/contract.toml"))
    page = (REPOSITORY / "docs/patches.md").read_text()
    folders = patch_folders(REPOSITORY / "patches").values()
    patches = [p for folder in folders for fix in load_series(folder) for p in fix.variants]
    assert patches
    for patch in patches:
        fields = patch.header.description, patch.header.applies_to, patch.header.proof_fails_with
        assert all(fields) and patch.proof, patch.label
        assert f"{patch.path.parent.name}/{patch.stem}" in page
