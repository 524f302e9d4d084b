"""`patch prove` and `patch status`, on a tiny image that holds a patched package."""

import json
import shutil
from pathlib import Path

import packaging
import pytest
import tomli

from support.cli import REPOSITORY, bakeproof
from support.dists import install, write_files
from support.images import build_image, run_in
from support.patches import CORE, FILES, FIXED_CORE, PROOF, Project, change, publish

IMAGE = "bakeproof-test/patched:demo"
STATED = "Applies-To: ==1.*\nProof-Fails-With: total is wrong\n"
ON_TOP = FIXED_CORE.replace("+= value", "+= abs(value)")
ABS_PROOF = """
    import os, socket
    from _shared import total
    assert os.environ["PROBED"] == "yes:" + os.environ["PATH"], "no probe env"
    assert [name for _, name in socket.if_nameindex() if name.startswith("eth")] == []
    assert total([2]) == 2, "the earlier patch is missing"
    assert total([-2]) == 2, "the sign counts"
"""
DOCKERFILE = """
    FROM {base}
    COPY site /opt/site
    COPY contract.toml /usr/share/bakeproof/
    ENV PYTHONPATH=/opt/site
    RUN --mount=target=/run/context python3 -m compileall -q /opt/site \\
        && PYTHONPATH=/run/context/lib:/opt/site python3 -B -m bakeproof patch apply \\
            --patches /run/context/patches --ledger /usr/share/bakeproof/patches.json
    USER 1234
    ENTRYPOINT ["false"]
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory, docker, python_image):
    project = Project(tmp_path_factory.mktemp("patched"))
    project.add("001_total.patch", {"demo/core.py": FIXED_CORE}, header=STATED)
    header = "Proof-Fails-With: sign counts\n"
    project.add(
        "002_abs.patch", {"demo/core.py": ON_TOP}, FILES | {"demo/core.py": FIXED_CORE}, header
    )
    project.add("003_past.patch", {"demo/past.py": "A = 1\n"}, header="Fixed-In: 0.9\n")
    project.add("004_bare.patch", {"demo/bare.py": "A = 1\n"})
    proofs = {
        "001_total.proof.py": PROOF,
        "002_abs.proof.py": ABS_PROOF,
        "003_past.proof.py": "import demo",
        "_shared.py": "from demo.core import total",
    }
    write_files(project.patches / "demo", proofs)
    install(project.folder / "site", "demo", "1.0", FILES)
    write_files(project.folder, {"contract.toml": 'probe.env.PROBED = "yes:${PATH}"'})
    for package in (
        REPOSITORY / "src/bakeproof",
        *(Path(m.__file__).parent for m in (packaging, tomli)),
    ):
        leave_out = shutil.ignore_patterns("__pycache__", "*.so")
        shutil.copytree(package, project.folder / "lib" / package.name, ignore=leave_out)
    build_image(docker, IMAGE, DOCKERFILE.format(base=python_image), project.folder)
    yield project.patches
    docker.run("image", "rm", IMAGE, check=False)


@pytest.fixture
def patches(built, tmp_path):
    return shutil.copytree(built, tmp_path / "patches")


def prove(patches, *options):
    result = bakeproof("patch", "prove", IMAGE, "--patches", patches, "--format=json", *options)
    assert result.stdout, result.stderr
    return result.returncode, json.loads(result.stdout)["proofs"]


def test_each_proof_runs_before_and_after_its_patch(docker, patches):
    status, proofs = prove(patches)
    assert [(proof["patch"], proof["result"], proof["reason"]) for proof in proofs] == [
        ("001_total.patch", "proved", "the total is wrong"),
        ("002_abs.patch", "proved", "the sign counts"),
        ("003_past.patch", "not-needed", "fixed in 0.9"),
        ("004_bare.patch", "not-run", "it has no proof"),
    ]
    assert status == 0
    assert run_in(docker, IMAGE, "cat", "/opt/site/demo/core.py").stdout == ON_TOP
    assert docker.run("ps", "--all", "--quiet", f"--filter=ancestor={IMAGE}").stdout == ""


@pytest.mark.parametrize(
    ("name", "proof", "reason"),
    [
        ("004_bare", "import demo.bare", "and not: ModuleNotFoundError"),
        ("001_total", PROOF.replace("total is wrong", "sum is off"), "and not: AssertionError"),
        ("001_total", "import demo", "passes without the patch"),
        ("001_total", "assert 0, 'total is wrong'", "doesn't pass in the image"),
        ("003_past", "assert 0, 'still there'", "says fixed in 0.9, but the proof fails"),
    ],
)
def test_what_does_not_count(patches, name, proof, reason):
    write_files(patches / "demo", {f"{name}.proof.py": proof})
    status, [result] = prove(patches, "--only", name)
    assert (status, result["result"]) == (1, "failed") and reason in result["reason"]


def test_an_image_with_an_earlier_form_of_the_patch(patches):
    patch = patches / "demo/001_total.patch"
    patch.write_text(patch.read_text().replace("+= value", "+= +value"))
    result = bakeproof("patch", "prove", IMAGE, "--patches", patches, "--only", "001")
    assert result.returncode == 1 and "an earlier form of this patch" in result.stdout


def test_nothing_to_prove(patches, python_image):
    for arguments, message in (
        (["bakeproof-test/absent:1"], "no such image"),
        ([python_image], "bakeproof didn't patch it"),
        ([IMAGE, "--only", "004"], "has no proof for any patch"),
        ([IMAGE, "--only", "999"], "none of these images' patches"),
    ):
        result = bakeproof("patch", "prove", "--patches", patches, *arguments)
        assert result.returncode == 2 and message in result.stderr


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("index")
    releases = {
        "2.0": "# moved down\n" + CORE,
        "3.0": CORE.replace("result = 0", "result = int()"),
        "4.0": "import absent\n" + CORE,
        # Mended in other words, so that only its proof can tell.
        "5.0": "def total(values):\n    return sum(values)\n",
    }
    for version, core in releases.items():
        url = publish(folder, version, FILES | {"demo/core.py": core})
    return {"PACKAGE_INDEX": url}


def status(patches, index, *options):
    for name in ("002_abs", "003_past", "004_bare"):
        change(patches / "demo", {f"{name}.patch": None})
    return bakeproof("patch", "status", "--patches", patches, *options, env=index)


@pytest.mark.parametrize(
    ("options", "exit_status", "expected"),
    [
        (["--version=2.0"], 0, ["2.0: applies", "and passes with it", "widen Applies-To"]),
        (["--version=3.0"], 1, ["3.0: conflicts", "shows the bug", "-        result -= value"]),
        (["--version=4.0"], 0, ["4.0: applies", "could not be run", "No module named 'absent'"]),
        ([], 0, ["5.0: no longer needed", "its proof passes without it", "set Fixed-In"]),
    ],
)
def test_status(patches, index, options, exit_status, expected):
    result = status(patches, index, "--image", IMAGE, *options)
    assert result.returncode == exit_status, result.stderr
    assert [text for text in expected if text not in result.stdout] == [], result.stdout


def test_status_with_no_engine_says_that_no_proof_ran(patches, index, tmp_path):
    dead = index | {"DOCKER_HOST": f"unix://{tmp_path}/absent.sock"}
    result = status(patches, dead, "--format=json")
    [patch] = json.loads(result.stdout)["patches"]
    assert (result.returncode, patch["status"], patch["without"]) == (1, "conflicts", None)
    assert "could not be run: DOCKER_HOST" in patch["evidence"]
    assert patch["conflict"]["hunk"].startswith("@@ -6,7 +6,7 @@\n")


def test_status_of_a_release_that_does_not_exist(patches, index):
    for version, message in (("9.0", "can't fetch demo==9.0"), ("latest", "is not a version")):
        result = status(patches, index, "--static", "--version", version)
        assert result.returncode == 2 and message in result.stderr


def test_a_patch_is_written_for_a_release_that_is_not_installed(patches, index, tmp_path):
    status(patches, index, "--static")
    fixed = FIXED_CORE.replace("result = 0", "result = int()")
    change(tmp_path / "copy", FILES | {"demo/core.py": fixed})
    options = ["--patches", patches, "--version=3.0"]
    result = bakeproof("patch", "new", tmp_path / "copy/demo", "total", *options, env=index)
    patch = Path(result.stdout.strip())
    patch.write_text(patch.read_text().replace("FILL IN", "filled"))
    after = status(patches, index, "--static", "--version=3.0")
    assert "demo/001_total.3.0.patch on 3.0: applies" in after.stdout
