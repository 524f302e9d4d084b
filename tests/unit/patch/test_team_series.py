"""A team's own series beside the base series, and base patches that it turns off."""

import json
import shutil

import pytest

from bakeproof.check.rules.patches import audit_patches
from bakeproof.contract.model import Contract
from bakeproof.core.rootfs import Root
from bakeproof.patch.ledger import parse_ledger
from bakeproof.pyenv.environment import PythonEnv
from support.dists import write_files
from support.patches import CORE, FILES, FIXED_CORE, publish, run_patch

ON_TOP = FIXED_CORE.replace("+= value", "+= abs(value)")


@pytest.fixture
def team(project):
    """Its patch has the name of ours, and changes the line that ours changed."""
    project.add("001_total.patch", {"demo/core.py": FIXED_CORE})
    project.add("002_limit.patch", {"demo/limit.py": "LIMIT = 1\n"})
    own = project.diff({"demo/core.py": ON_TOP}, FILES | {"demo/core.py": FIXED_CORE})
    write_files(project.folder / "team", {"demo/001_total.patch": own})
    return project.folder / "team"


def turning_off(project, document):
    text = document if isinstance(document, str) else json.dumps(document)
    write_files(project.folder, {"off.json": text})
    return "--disabled", project.folder / "off.json"


def audit(project, team):
    root = Root("/")
    python = PythonEnv.discover(root, {}, str(project.venv.python))
    findings = audit_patches(root, python, Contract(patches=("demo",)), project.patches, team)
    return [(f.severity.value, f.code, f.message) for f in findings]


def test_both_series_have_a_001_and_the_teams_comes_last(project, team):
    ledger = project.folder / "ledger.json"
    project.applied("--ledger", ledger)
    ((_, code, message),) = audit(project, team)
    assert code == "patch-not-applied" and message.startswith("team/demo/001_total.patch")

    alone = ["apply", "--python", project.venv.python, "--team-patches", team, "--prune"]
    assert run_patch(*alone).returncode == 0
    assert project.read() == ON_TOP and audit(project, team) == []

    project.add("003_next.patch", {"demo/next.py": "A = 1\n"})
    project.applied("--ledger", ledger, "--prune")
    assert project.read() == ON_TOP
    assert [label for label, _ in parse_ledger(ledger.read_bytes()).outcomes()] == [
        *("demo/001_total.patch", "demo/002_limit.patch", "demo/003_next.patch"),
        "team/demo/001_total.patch",
    ]


def test_a_teams_folder_needs_no_word_in_the_contract_but_needs_its_package(project, team):
    write_files(project.folder, {"c.toml": 'patches = ["demo"]'})
    shutil.copytree(team / "demo", team / "absent")
    options = ("--team-patches", team, "--contract", project.folder / "c.toml")
    assert "team/absent/001_total is for it" in project.refused(1, *options)


@pytest.mark.parametrize("with_base_folder", [True, False])
def test_a_patch_is_turned_off_and_on_again(project, team, with_base_folder):
    project.applied()
    base = ["--patches", project.patches] if with_base_folder else []
    off = turning_off(project, {"demo/002_limit": "it starves our batch jobs"})
    result = run_patch(
        "apply", "--python", project.venv.python, *base, "--team-patches", team, *off
    )
    assert "turned off: it starves our batch jobs; taken out" in result.stdout
    project.applied()
    assert "demo/limit.py" not in project.sources()
    message = "demo/002_limit.patch is turned off: it starves our batch jobs"
    assert audit(project, team) == [("warning", "patch-disabled", message)]
    project.applied(*turning_off(project, {}))
    assert "demo/limit.py" in project.sources() and audit(project, team) == []


def test_a_patch_that_is_off_need_not_fit_or_cover_the_version(project):
    project.add("001_total.patch", {"demo/core.py": FIXED_CORE}, header="Applies-To: <1\n")
    project.applied(*turning_off(project, {"Demo/001_total.patch": "no"}))
    assert project.read() == CORE


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ({"demo/002_limt": "x"}, "did you mean demo/002_limit?"),
        ({"other/002_limit": "x"}, "can't turn off other/002_limit"),
        ({"team/demo/001_total": "x"}, "is not DISTRIBUTION/NNN_slug"),
        ({"demo/002_limit": " "}, "without a reason"),
        ({"demo/002_limit": True}, "without a reason"),
        (["demo/002_limit"], "doesn't map patches to reasons"),
        ('{"demo/002_limit": "a", "demo/002_limit": "b"}', "twice"),
        ("{", "is not JSON"),
    ],
)
def test_a_bad_list_is_refused(project, team, document, cause):
    assert cause in project.refused(2, *turning_off(project, document))


def test_in_a_teams_folder_no_option_is_needed(project, team, monkeypatch):
    home = project.folder / "home"
    settings = 'from = "cuda"\ntag = "a/b:c"\n[disable]\n"demo/002_limit" = "unwanted"\n'
    write_files(home, {"bakeproof.toml": settings})
    team.rename(home / "patches")
    monkeypatch.chdir(home)
    monkeypatch.setenv("PATCHES", str(project.patches))
    monkeypatch.setenv("PACKAGE_INDEX", publish(project.folder / "index", "1.0", FILES))
    rows = json.loads(run_patch("status", "--static", "--format=json").stdout)["patches"]
    assert [(row["series"], row["status"], row["declared"]) for row in rows] == [
        ("base", "applies", "applied"),
        ("base", "applies", "disabled"),
        ("team", "applies", "applied"),
    ]
    write_files(home / "copy", FILES | {"demo/core.py": ON_TOP, "demo/mine.py": "A = 1\n"})
    result = run_patch("new", "copy/demo", "mine", "--version=1.0")
    assert result.stdout == "patches/demo/002_mine.patch\n", result.stderr
    assert "core.py" not in (home / "patches/demo/002_mine.patch").read_text()
