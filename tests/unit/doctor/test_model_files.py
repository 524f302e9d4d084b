import json

import pytest

from support.doctor import diagnose, outcomes


def write_model(folder):
    folder.mkdir(parents=True)
    header = json.dumps({"__metadata__": {}, "w": {"data_offsets": [0, 64]}}).encode()
    for shard in ("a.safetensors", "b.safetensors"):
        (folder / shard).write_bytes(len(header).to_bytes(8, "little") + header + bytes(64))
    index = {"weight_map": {"x": "a.safetensors", "y": "b.safetensors"}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    (folder / "config.json").write_text('{"model_type": "llama"}')
    (folder / "tokenizer.json").write_text("{}")
    return folder


def check(model, *flags, **env):
    [line] = diagnose("model", ["vllm", "serve", str(model), "--port", "0", *flags], env)
    return line


def test_a_whole_model_is_fine(tmp_path):
    assert check(write_model(tmp_path / "m")).message == "llama, 2 weights files"


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("config.json", None, "there is no config.json"),
        ("config.json", lambda _: b"", "config.json is empty"),
        ("config.json", lambda old: old[:9], "config.json is not JSON"),
        ("config.json", lambda old: b"\xef\xbb\xbf" + old, "BOM"),
        ("config.json", lambda _: b"{}", "neither model_type nor architectures"),
        ("b.safetensors", None, "b.safetensors is missing"),
        ("b.safetensors", lambda old: old[:-1], "b.safetensors is cut short"),
        ("b.safetensors", lambda _: b"", "b.safetensors is cut short"),
        ("b.safetensors", lambda old: bytes(len(old)), "not a safetensors file"),
        ("a.safetensors", lambda _: b"version https://git-lfs.example/v1\n", "Git LFS pointer"),
    ],
)
def test_a_damaged_model_is_an_error(tmp_path, name, change, message):
    file = write_model(tmp_path / "m") / name
    file.write_bytes(change(file.read_bytes())) if change else file.unlink()
    line = check(file.parent)
    assert line.status.value == "error"
    assert message in line.message


def test_a_snapshot_mounted_without_its_blobs(tmp_path):
    shard = write_model(tmp_path / "m") / "a.safetensors"
    shard.unlink()
    shard.symlink_to("../../blobs/1")
    assert check(shard.parent).message == "a.safetensors links to ../../blobs/1, which is missing"
    assert check(shard.parent, "--load-format", "dummy").outcome == "fine"


def test_the_folder_that_was_meant_is_suggested(tmp_path):
    model = write_model(tmp_path / "Qwen3-8B")
    assert check(tmp_path / "qwen3-8B").hint == f"did you mean {model}?"
    assert check(tmp_path).hint == f"did you mean {model}?"


def test_a_hub_model_is_looked_for_in_the_cache(tmp_path):
    env = {"HF_HOME": str(tmp_path)}
    assert outcomes([check("org/m", **env)]) == [("skipped", "not-checked")]
    assert outcomes([check("org/m", **env, HF_HUB_OFFLINE="1")]) == [("error", "missing")]
    repository = tmp_path / "hub/models--org--m"
    write_model(repository / "snapshots/abc")
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("abc")
    assert check("org/m", **env, HF_HUB_OFFLINE="1").outcome == "fine"
