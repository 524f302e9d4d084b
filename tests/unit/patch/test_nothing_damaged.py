"""`patch apply` stays inside its root, and a run that was killed is finished by the next."""

import itertools
import random
import shutil

import pytest

from support.dists import fake_python, install, write_files
from support.killing import contents, run_killed
from support.patches import FILES, FIXED_CORE, change, run_patch, snapshot

LEDGER = "/usr/share/bakeproof/patches.json"
STALE = "demo/__pycache__/core.cpython-312.pyc"


def apply(root, patches, *options):
    return ["apply", "--root", root, "--patches", patches, "--ledger", LEDGER, *options]


@pytest.mark.parametrize("is_absolute", [True, False])
@pytest.mark.parametrize(
    "link",
    [
        *("demo/__pycache__", STALE, "demo/new", "demo/new/more.py", "demo/old.py"),
        *("demo-1.0.dist-info/RECORD", "demo-1.0.dist-info/bakeproof-patches.json"),
        *(
            "demo-1.0.dist-info/bakeproof-journal.json",
            "../../../../share",
            f"../../../../..{LEDGER}",
        ),
    ],
)
def test_no_link_leads_out_of_the_root(project, link, is_absolute):
    host, root = project.folder / "host", project.folder / "root"
    write_files(host, dict.fromkeys(["file", "core.cpython-312.pyc"], "FROM THE HOST"))
    site = fake_python(root)
    install(site, "demo", "1.0", FILES)
    place = (site / link).resolve()
    place.parent.mkdir(parents=True, exist_ok=True)
    place.unlink(missing_ok=True)
    target = host if place.name in ("__pycache__", "new", "share") else host / "file"
    place.symlink_to(target if is_absolute else "../" * 30 + str(target))
    changes = {"demo/core.py": FIXED_CORE, "demo/old.py": None, "demo/new/more.py": "A = 1\n"}
    project.add("001_all.patch", changes)
    before = snapshot(host)
    result = run_patch(*apply(root, project.patches))
    assert result.returncode == 0 or "outside the package" in result.stderr, result.stderr
    assert snapshot(host) == before
    assert not [name for name, (_, data) in snapshot(root).items() if b"HOST" in (data or b"")]


def test_record_is_true_where_the_package_is_an_absolute_link(project):
    root = project.folder / "root"
    site = fake_python(root)
    record = install(site, "demo", "1.0", FILES) / "RECORD"
    (site / "demo").rename(root / "elsewhere")
    (site / "demo").symlink_to("/elsewhere")
    project.add("001_total.patch", {"demo/core.py": "A = 1\n"})
    assert run_patch(*apply(root, project.patches)).returncode == 0
    (row,) = [row for row in record.read_text().splitlines() if "core.py" in row]
    assert row.startswith("demo/core.py,") and row.endswith(",6")


def random_series(project, chance, count):
    """Patches that build on each other, and that edit, make and delete files."""
    shutil.rmtree(project.patches / "demo")
    (project.patches / "demo").mkdir()
    files = FILES
    for number in range(1, count + 1):
        names = chance.sample(["demo/core.py", "demo/old.py", "demo/sub/deep/new.py"], 2)
        after = {name: f"{files.get(name, '')}N = {chance.random()}\n" for name in names}
        if names[0] in files and chance.random() < 0.4:
            after[names[0]] = None
        project.add(f"00{number}_p.patch", after, files)
        files = {name: text for name, text in (files | after).items() if text is not None}


def prepared(project, seed):
    """An unpacked image with one series, and the options that change it to another."""
    chance = random.Random(seed)
    root = project.folder / "start"
    install(fake_python(root), "demo", "1.0", FILES | {STALE: "old bytecode"})
    if seed:
        random_series(project, chance, 2)
        assert run_patch(*apply(root, project.patches)).returncode == 0
    random_series(project, chance, seed % 3 if seed else 2)
    shutil.copytree(root, project.folder / "whole", symlinks=True)
    assert run_patch(*apply(project.folder / "whole", project.patches, "--prune")).returncode == 0
    return root, chance


def finishes(project, start, *kills):
    """Whether the first kill came before the run's end."""
    root = project.folder / "killed"
    shutil.rmtree(root, ignore_errors=True)
    shutil.copytree(start, root, symlinks=True)
    command = apply(root, project.patches, "--prune")
    killed = [run_killed(["patch", *command], write) for write in kills]
    result = run_patch(*command)
    assert result.returncode == 0, result.stderr
    assert contents(root) == contents(project.folder / "whole"), kills
    return killed[0]


@pytest.mark.parametrize("seed", [0, 1])
def test_a_run_killed_at_each_of_its_writes(project, seed):
    start, _ = prepared(project, seed)
    writes = next(write for write in itertools.count(1) if not finishes(project, start, write))
    assert writes > 20


@pytest.mark.parametrize("seed", range(2, 8))
def test_runs_killed_at_random_one_after_another(project, seed):
    start, chance = prepared(project, seed)
    for _ in range(2):
        finishes(project, start, chance.randint(1, 30), chance.randint(1, 15))


def test_finishing_a_killed_run_spares_what_changed_since(project):
    project.add("001_total.patch", {"demo/core.py": FIXED_CORE})
    command = ["patch", "apply", "--patches", project.patches, "--python", project.venv.python]
    journal = project.info / "bakeproof-journal.json"
    next(n for n in itertools.count(1) if run_killed(command, n) and journal.exists())
    assert "killed half way" in project.refused(2, "--dry-run")
    change(project.site, {"demo/core.py": FILES["demo/core.py"] + "MINE = 1\n"})
    project.applied()
    assert project.read() == FIXED_CORE + "MINE = 1\n"
