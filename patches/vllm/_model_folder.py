"""A tiny model's folder, and the reads that an API server makes of it as it starts."""

import json
import time
from pathlib import Path

import torch
from tokenizers import Tokenizer, models
from vllm import ModelRegistry
from vllm.engine.arg_utils import EngineArgs
from vllm.platforms import current_platform
from vllm.tokenizers import cached_tokenizer_from_config

# No default has these values.
CONFIG = {
    "model_type": "qwen2",
    "architectures": ["TinyModel"],
    "dtype": "bfloat16",
    "max_position_embeddings": 777,
    "eos_token_id": 1,
}


class TinyModel(torch.nn.Module):
    """Registered as a class, so that vLLM starts no process to inspect a real one."""

    def __init__(self, vllm_config, prefix=""): ...
    def embed_input_ids(self, input_ids): ...
    def forward(self, input_ids, positions): ...
    def compute_logits(self, hidden_states): ...


ModelRegistry.register_model("TinyModel", TinyModel)
# Some builds detect no platform at all on a machine without their accelerator.
current_platform.device_type = current_platform.device_type or "cpu"


class JsonFile:
    """Each method leaves the file in one of the states that a refresh goes through."""

    def __init__(self, path, content):
        self.path, self._text = Path(path), json.dumps(content)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.whole()

    def whole(self):
        self.path.write_text(self._text)

    def half_written(self):
        self.path.write_text(self._text[: len(self._text) // 2])

    def empty(self):
        self.path.write_text("")

    def empty_object(self):
        self.path.write_text("{}")

    def missing(self):
        self.path.unlink(missing_ok=True)


def write_tokenizer(folder):
    """It names no class, so config.json decides which one is loaded."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    Tokenizer(models.BPE({"a": 0, "b": 1}, [])).save(f"{folder}/tokenizer.json")


def write_mistral_model(folder):
    sizes = {"dim": 64, "n_layers": 1, "n_heads": 4, "n_kv_heads": 4, "hidden_dim": 64}
    file = JsonFile(Path(folder, "params.json"), sizes | {"vocab_size": 2, "dtype": "bfloat16"})
    Path(folder, "consolidated.safetensors").touch()
    return file


def write_model(folder, **changes):
    write_tokenizer(folder)
    return JsonFile(Path(folder, "config.json"), CONFIG | changes)


class _ModelConfigured(Exception):
    pass


class _ArgsUpToTheDevice(EngineArgs):
    """Stops create_engine_config after the model's part: the rest asks the accelerator."""

    def create_model_config(self):
        raise _ModelConfigured(super().create_model_config())


def configure(model, **options):
    try:
        _ArgsUpToTheDevice(model=str(model), **options).create_engine_config()
    except _ModelConfigured as stop:
        return stop.args[0]
    raise RuntimeError("create_engine_config no longer calls create_model_config")


def start(model, **options):
    """What a server has learnt once it has started."""
    config = configure(model, **options)
    tokenizer = cached_tokenizer_from_config(config)
    return {
        "config": config.hf_config.to_dict(),
        "length": config.max_model_len,
        "tokenizer": type(tokenizer).__name__,
        "generation": config.try_get_generation_config(),
    }


def count_sleeps(on_sleep=lambda: None):
    """From now on, time passes in this process only by sleeping, and sleeping takes none."""
    sleeps, began = [], time.monotonic()

    def sleep(seconds):
        sleeps.append(seconds)
        assert sum(sleeps) < 10, "waited for more than 10 s"
        on_sleep()

    time.sleep = sleep
    time.monotonic = lambda: began + sum(sleeps)
    return sleeps
