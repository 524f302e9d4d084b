import pytest

from bakeproof.core.errors import BakeproofError
from bakeproof.host.build import lock
from bakeproof.install.layers import split
from bakeproof.install.lockfile import read_requirements
from bakeproof.install.pins import Pin, needed_by, parse_lock
from support.index import add_wheel, serve_index


@pytest.fixture
def source(tmp_path, monkeypatch):
    index = tmp_path / "index"
    add_wheel(index, "app", "1.0", requires=["lib", "intel; platform_machine == 'x86_64'"])
    add_wheel(index, "app", "2.0", requires=["lib"])
    add_wheel(index, "lib", "1.0")
    add_wheel(index, "intel", "1.0")
    (tmp_path / "line.in").write_text("app==${VERSION}  # the server\n")
    with serve_index(index) as url:
        monkeypatch.setenv("PACKAGE_INDEX", url)
        monkeypatch.setenv("UV_NO_CACHE", "1")
        yield lock.LockSource.read(tmp_path / "line.in")


def test_a_lock_covers_both_machines_with_hashes_and_no_address(source):
    lock.update(source, {"VERSION": "1.0"})
    text = source.lock.read_text()
    pins = parse_lock(text)
    assert [(p.name, p.marker, p.via, len(p.hashes)) for p in pins] == [
        ("app", "", (), 1),
        ("intel", "platform_machine == 'x86_64'", ("app",), 1),
        ("lib", "", ("app",), 1),
    ]
    assert "127.0.0.1" not in text


def test_a_lock_goes_stale_with_its_inputs_or_by_hand_but_not_with_a_comment(source):
    assert not lock.is_current(source, {"VERSION": "1.0"})
    lock.update(source, {"VERSION": "1.0"})
    source.file.write_bytes(b"\xef\xbb\xbf# reworded\r\napp==${VERSION}\r\n")
    assert lock.is_current(source, {"VERSION": "1.0"})
    assert not lock.is_current(source, {"VERSION": "2.0"})
    source.lock.write_text(source.lock.read_text().replace("lib==1.0", "lib==1.1"))
    assert not lock.is_current(source, {"VERSION": "1.0"})


def test_a_bump_moves_only_what_it_must(source, tmp_path):
    lock.update(source, {"VERSION": "1.0"})
    add_wheel(tmp_path / "index", "lib", "1.5")
    lock.update(source, {"VERSION": "2.0"})
    assert "lib==1.0" in source.lock.read_text()
    lock.update(source, {"VERSION": "2.0"}, upgrade=True)
    assert "lib==1.5" in source.lock.read_text()


def test_a_version_that_does_not_exist_leaves_the_lock_alone(source):
    lock.update(source, {"VERSION": "1.0"})
    before = source.lock.read_bytes()
    with pytest.raises(BakeproofError, match=r"app==9\.9"):
        lock.update(source, {"VERSION": "9.9"})
    assert source.lock.read_bytes() == before


def pin(name, *via):
    return Pin(name, "1", "", (), via)


def test_a_base_takes_only_what_its_roots_need_and_the_closest_pattern_picks_the_layer():
    pins = [pin("vllm"), pin("nvidia-a", "torch"), pin("nvidia-b", "torch"), pin("torch", "vllm")]
    share = needed_by([*pins, pin("ray"), pin("msgpack", "ray")], ["vllm"])
    layers = split(share, {"one": ["nvidia-*"], "two": ["nvidia-b", "torch"], "rest": ["*"]})
    assert {layer: [p.name for p in held] for layer, held in layers.items()} == {
        "one": ["nvidia-a"],
        "two": ["nvidia-b", "torch"],
        "rest": ["vllm"],
    }


@pytest.mark.parametrize(
    ("text", "complaint"),
    [("-r wanted.txt", "includes itself"), ("--pre", "'--pre' is not"), ("-r gone", "gone")],
)
def test_bad_requirements_are_named(tmp_path, text, complaint):
    (tmp_path / "wanted.txt").write_text(text)
    with pytest.raises(BakeproofError, match=complaint):
        read_requirements(tmp_path / "wanted.txt")
