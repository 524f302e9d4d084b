import io
import json
import tarfile

import pytest

from bakeproof.check.report.model import Report, dump_report
from bakeproof.core.support import Feature, FeatureStatus
from bakeproof.host.diff.layers import image_layers
from support.cli import bakeproof
from support.ship_images import distribution, ledger, report

STATUS = "Package: {}\nStatus: install ok installed\nVersion: {}\nDescription: a\n b\n\n"
REMOVED = "Package: purged\nStatus: deinstall ok config-files\nVersion: 1\n\n"


@pytest.fixture(scope="module")
def pair(images, python_image):
    old = images.build(
        python_image,
        distribution("tiny", "1.0")
        | distribution("gone", "3")
        | ledger(kept="a", edited="b", dropped="c")
        | {"var/lib/dpkg/status": STATUS.format("libibverbs1", "56")},
        report=report(
            ("warning", "library", "/a", "stays"),
            ("warning", "library", "/b", "mended"),
            ("warning", "package", "/c", "excused"),
        ),
    )
    new = images.build(
        python_image,
        distribution("tiny", "1.1")
        | distribution("New_One", "2")
        | ledger(kept="a", edited="B", added="d")
        | {"var/lib/dpkg/status": STATUS.format("libibverbs1", "57") + REMOVED}
        | {"payload": "x" * 300_000},
        report=report(
            ("warning", "library", "/a", "stays"),
            ("waived", "package", "/c", "excused"),
            ("warning", "call", "/d", "fresh\n\x1b[2Jforged"),
        ),
    )
    return old, new


def diff(*args):
    result = bakeproof("diff", "--format=json", *args)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def rows(changes, key="name"):
    return [(change[key], change["old"], change["new"]) for change in changes]


def test_packages_patches_findings_and_bytes(pair):
    found = diff(*pair)
    assert rows(found["python_packages"]) == [
        ("gone", "3", None),
        ("new-one", None, "2"),
        ("tiny", "1.0", "1.1"),
    ]
    assert rows(found["system_packages"]) == [("libibverbs1", "56", "57")]
    assert rows(found["patches"]) == [
        ("tiny/added.patch", None, "d"),
        ("tiny/dropped.patch", "c", None),
        ("tiny/edited.patch", "b", "B"),
    ]
    assert rows(found["findings"], "path") == [
        ("/d", None, "warning"),
        ("/b", "warning", None),
        ("/c", "warning", "waived"),
    ]
    assert 300_000 < found["pull"]["new_bytes"] < 400_000 < found["pull"]["total_bytes"]
    assert [layer["new"] for layer in found["pull"]["layers"]][-3:] == [False, True, True]


def test_text(pair):
    lines = bakeproof("diff", *pair).stdout.splitlines()
    assert "  ~ tiny     1.0 -> 1.1" in lines
    assert "  + tiny/added.patch" in lines
    assert r"  + warning  call  fresh\n\x1b[2Jforged  (/d)" in lines
    assert any(line.startswith("To pull: 3") and " kB of " in line for line in lines)


def test_an_inherited_report_is_not_taken_for_the_images_own(images, pair):
    derived = images.build(pair[0], steps='RUN echo > /x\nENTRYPOINT ["/absent"]')
    assert diff(pair[0], derived)["findings"] is None
    checked = diff("--check", pair[0], derived)["findings"]
    assert ("entrypoint", None, "error") in rows(checked, "check")


def test_features_and_configuration(images, pair):
    def build(steps, **statuses):
        rows = tuple(Feature(name, FeatureStatus(status)) for name, status in statuses.items())
        stored = dump_report(Report("tiny", "given", features=rows))
        return images.build("scratch", steps=steps, report=stored)

    old = build("ENV A=1 HF_TOKEN=first-secret", audio="absent", video="works", ray="works")
    steps = 'ENV B=2 HF_TOKEN=second-secret\nUSER 1000\nENTRYPOINT ["vllm", "serve"]'
    new = build(steps, audio="works", video="broken", ray="works")

    found = diff(old, new)
    assert rows(found["features"]) == [("audio", "absent", "works"), ("video", "works", "broken")]
    assert rows(found["config"]) == [
        ("ENTRYPOINT", None, '["vllm", "serve"]'),
        ("ENV A", "1", None),
        ("ENV B", None, "2"),
        ("ENV HF_TOKEN", "***", "***"),
        ("USER", "root", "1000"),
    ]
    assert bakeproof("diff", old, new).stdout.splitlines()[:3] == [
        "Features",
        "  lost     video  (works -> broken)",
        "  gained   audio  (absent -> works)",
    ]
    assert diff(pair[0], new)["features"] is None


def test_an_image_of_another_architecture(images):
    old, new = (
        images.build("scratch", distribution("tiny", version), options=["--platform=linux/arm64"])
        for version in ("1", "2")
    )
    assert rows(diff(old, new)["python_packages"]) == [("tiny", "1", "2")]


def test_a_missing_image(pair):
    result = bakeproof("diff", pair[0], "bakeproof-test/absent:1")
    assert (result.returncode, result.stdout) == (2, "")
    assert "no such image: bakeproof-test/absent:1" in result.stderr


def test_layers_match_the_images_own_configuration(docker, images, tmp_path):
    steps = """
        ENV A=1
        WORKDIR /
        COPY files/empty /empty
        LABEL a=b
        WORKDIR /made
        COPY files/large /again
        CMD ["x"]
    """
    image = images.build("scratch", {"large": "x" * 50_000, "empty": ""}, steps)
    docker.run("save", "--output", str(tmp_path / "image.tar"), image)
    with tarfile.open(tmp_path / "image.tar") as saved:
        (manifest,) = json.load(saved.extractfile("manifest.json"))
        config = json.load(saved.extractfile(manifest["Config"]))
        contents = [io.BytesIO(saved.extractfile(name).read()) for name in manifest["Layers"]]
    layers = image_layers(docker, image)
    steps = [step["created_by"] for step in config["history"] if not step.get("empty_layer")]
    assert [layer.created_by for layer in layers] == steps
    for layer, content in zip(layers, contents, strict=True):
        with tarfile.open(fileobj=content) as archive:
            # The containerd store counts whole blocks.
            assert 0 <= layer.size - sum(member.size for member in archive) < 20_000
