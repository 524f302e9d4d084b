"""Copies a model's configuration and tokenizer, with as few layers as show each kind of layer."""

import json
from pathlib import Path
from typing import Any

from bakeproof.core.errors import BakeproofError

_WEIGHTS = frozenset(
    [
        ".safetensors",
        ".bin",
        ".pt",
        ".pth",
        ".ckpt",
        ".gguf",
        ".onnx",
        ".onnx_data",
        ".h5",
        ".msgpack",
        ".ot",
        ".tflite",
        ".npz",
    ]
)
_LAYER_COUNTS = ("num_hidden_layers", "num_layers", "n_layer", "n_layers", "depth")
# Each gives the number, or the period, of the layers that come before the first of another kind.
_LEADING_LAYERS = ("first_k_dense_replace", "num_dense_layers")
_PERIODS = (
    "full_attention_interval",
    "sliding_window_pattern",
    "decoder_sparse_step",
    "interleave_moe_layer_step",
    "attn_layer_period",
)
# These name layers by number, in ways that differ between models, so nothing is cut.
_NUMBERED_LAYERS = ("num_kv_shared_layers", "cross_attention_layers", "linear_attn_config")
_FEWEST_LAYERS = 2


def model_files(folder: Path) -> dict[str, bytes]:
    """Every file at the top of `folder` that holds no weights, with config.json cut down."""
    source = folder / "config.json"
    if not source.is_file():
        raise BakeproofError(
            f"the model's folder {folder} holds no config.json",
            fix="give a folder with the model's configuration and tokenizer; it needs no weights",
        )
    configuration = _read_object(source)
    has_chat_template(folder)  # to name a damaged file now
    files = {
        path.name: path.read_bytes()
        for path in sorted(folder.iterdir())
        if path.is_file() and _WEIGHTS.isdisjoint(path.suffixes)
    }
    return {**files, "config.json": json.dumps(cut_layers(configuration)).encode()}


def has_chat_template(folder: Path) -> bool:
    settings = folder / "tokenizer_config.json"
    in_settings = settings.is_file() and _read_object(settings).get("chat_template")
    return bool(in_settings) or any(folder.glob("chat_template.*"))


def _read_object(file: Path) -> dict[str, Any]:
    try:
        content = json.loads(file.read_bytes())
    except ValueError as error:
        raise BakeproofError(f"{file} is not JSON: {error}") from None
    if not isinstance(content, dict):
        raise BakeproofError(f"{file} holds no JSON object")
    return content


def cut_layers(configuration: dict[str, Any]) -> dict[str, Any]:
    result: dict[str, Any] = {
        name: cut_layers(value) if name == "text_config" and isinstance(value, dict) else value
        for name, value in configuration.items()
    }
    counts = [name for name in _LAYER_COUNTS if isinstance(result.get(name), int)]
    if not counts or any(result.get(name) for name in _NUMBERED_LAYERS):
        return result
    total = result[counts[0]]
    per_layer = [
        name
        for name, value in result.items()
        if isinstance(value, (list, str)) and len(value) == total and _is_per_layer(name)
    ]
    needed = [_FEWEST_LAYERS]
    needed += [_until_each_kind(result[name]) for name in per_layer]
    needed += [result[name] + 1 for name in _LEADING_LAYERS if isinstance(result.get(name), int)]
    needed += [result[name] for name in _PERIODS if isinstance(result.get(name), int)]
    layers = min(total, max(needed))
    for name in counts:
        result[name] = layers
    for name in per_layer:
        result[name] = result[name][:layers]
    return result


def _is_per_layer(name: str) -> bool:
    """Other lists, such as of end tokens, can have as many entries as there are layers."""
    return any(word in name for word in ("layer", "pattern", "block", "attn_type"))


def _until_each_kind(kinds: list[Any] | str) -> int:
    return max((kinds.index(kind) + 1 for kind in kinds), default=0)
