"""The model's folder and configuration. No model hub is contacted."""

import glob
import json
import os
import re

from bakeproof.core.text import nearest
from bakeproof.doctor.address import split_scheme
from bakeproof.doctor.launch import Launch
from bakeproof.doctor.result import Result, Topic
from bakeproof.doctor.settings_file import Unusable, read_json
from bakeproof.doctor.storage import hub_cache

_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?(:\w+)?")
_WEIGHTS = (".safetensors", ".bin", ".pt", ".gguf", ".tensors")
_TOKENIZERS = ("tokenizer", "vocab", "tekken", "tiktoken", "spiece", "sentencepiece")
_FETCH_AGAIN = "download or copy the model again"


def _on_hub(model: str) -> bool:
    return bool(_HUB_NAME.fullmatch(model)) and not os.path.lexists(model)


def _cached_snapshot(launch: Launch) -> str | None:
    repository = os.path.join(hub_cache(launch)[0], "models--" + launch.model.replace("/", "--"))
    revision = launch.flag("--revision", "main")
    try:
        with open(os.path.join(repository, "refs", revision), errors="replace") as file:
            revision = file.read(100).strip()
    except OSError:
        pass  # a commit names its snapshot directly
    snapshot = os.path.join(repository, "snapshots", revision)
    return snapshot if os.path.isdir(snapshot) else None


def must_download(launch: Launch) -> bool:
    return _on_hub(launch.model) and not _cached_snapshot(launch)


def local_folder(launch: Launch) -> str | None:
    """Where the model's files would be, if not on a hub alone."""
    return _cached_snapshot(launch) if _on_hub(launch.model) else launch.model or None


def check_model(launch: Launch) -> list[Result]:
    model = launch.model
    topic = Topic("model", model)
    if "--model" in launch.unknown:
        return []  # The line on the flags says so.
    if not model:
        return [topic.skipped("no model is named", "bakeproof doctor -- vllm serve MODEL ...")]
    if "the working folder" in launch.unknown and not os.path.isabs(model):
        return [topic.skipped("it may be relative to a folder that isn't known")]
    if split_scheme(model)[0]:
        return [topic.skipped("remote storage is not contacted")]
    if _on_hub(model):
        return [_check_hub_model(topic, launch)]
    try:
        if os.path.isfile(model) and model.endswith(".gguf"):
            _check_weights_file(model)
            return [topic.ok("a GGUF file")]
        return [_check_folder(topic, model, launch)]
    except Unusable as error:
        hint = "make it readable by this user" if error.outcome == "no-permission" else _FETCH_AGAIN
        return [error.as_result(topic, hint)]


def _check_hub_model(topic: Topic, launch: Launch) -> Result:
    if launch.enabled("VLLM_USE_MODELSCOPE"):
        return topic.skipped("ModelScope is not contacted")
    offline = launch.enabled("HF_HUB_OFFLINE")
    snapshot = _cached_snapshot(launch)
    if not snapshot:
        absent = f"not a folder, and not in {hub_cache(launch)[0]}"
        if offline:
            hint = "mount the cache that holds it, or unset HF_HUB_OFFLINE"
            return topic.error("missing", f"{absent}, and HF_HUB_OFFLINE is set", hint)
        return topic.skipped(f"{absent}, so vLLM will download it; the hub is not contacted")
    try:
        result = _check_folder(topic, snapshot, launch)
    except Unusable as error:
        result = error.as_result(topic, _FETCH_AGAIN)
    if result.outcome == "missing" and not offline:
        return topic.skipped(f"partly cached ({result.message}); vLLM will download the rest")
    return result


def _check_folder(topic: Topic, folder: str, launch: Launch) -> Result:
    try:
        names = sorted(os.listdir(folder))
    except FileNotFoundError:
        return topic.error("missing", "the folder does not exist", _suggest_folder(folder))
    except NotADirectoryError:
        return topic.error("malformed", "this is not a folder", "name the model's folder")
    except PermissionError:
        raise Unusable("no-permission", f"UID {os.geteuid()} may not read the folder") from None

    kind = "Mistral"
    if elsewhere := launch.flag("--hf-config-path"):
        kind = f"configured by {elsewhere}"
    elif "config.json" in names:
        config = read_json(os.path.join(folder, "config.json"))
        kind = config.get("model_type") or config.get("architectures") or ""
        if not kind and "--hf-overrides" not in launch.flags:
            raise Unusable("malformed", "config.json has neither model_type nor architectures")
    elif "params.json" in names:
        read_json(os.path.join(folder, "params.json"))
    else:
        message = "there is no config.json" if names else "the folder is empty"
        return topic.error("missing", message, _suggest_subfolder(folder))

    dummy = launch.flag("--load-format") == "dummy"
    weights = [] if dummy else _weights(folder, names)
    for name in weights:
        _check_weights_file(os.path.join(folder, name))
    has_tokenizer = any(
        word in name and "config" not in name for name in names for word in _TOKENIZERS
    )
    if not (has_tokenizer or {"--tokenizer", "--skip-tokenizer-init"} & launch.flags.keys()):
        return topic.warning("missing", "there is no tokenizer", "add it, or pass --tokenizer")
    return topic.ok(f"{kind}, {len(weights)} weights file{'' if len(weights) == 1 else 's'}")


def _weights(folder: str, names: list[str]) -> list[str]:
    """The files that vLLM would load: safetensors first, by their index if there is one."""
    for suffix in _WEIGHTS:
        found = [name for name in names if name.endswith(suffix)]
        if not found:
            continue
        for index in (name for name in names if name.endswith(f"{suffix}.index.json")):
            shards = read_json(os.path.join(folder, index)).get("weight_map")
            wanted = sorted(set(map(str, shards.values()))) if isinstance(shards, dict) else []
            # Some models come in two forms, and only one need be here.
            if set(wanted) & set(found):
                return wanted
        return found
    raise Unusable("missing", "there are no weights")


def _check_weights_file(path: str) -> None:
    name = os.path.basename(path)
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            start = file.read(32)
            if start.startswith(b"version https://git-lfs"):
                raise Unusable("malformed", f"{name} is a Git LFS pointer, not the weights")
            if name.endswith(".gguf") and not start.startswith(b"GGUF"):
                raise Unusable("malformed", f"{name} is not a GGUF file")
            expected = 1
            if name.endswith(".safetensors"):
                header = int.from_bytes(start[:8], "little")
                expected = 8 + header
                if expected <= size:
                    file.seek(8)
                    expected += _tensor_bytes(file.read(min(header, 100_000_000)), name)
    except FileNotFoundError:
        gone = f"links to {os.readlink(path)}, which" if os.path.islink(path) else ""
        raise Unusable("missing", " ".join(filter(None, (name, gone, "is missing")))) from None
    except PermissionError:
        raise Unusable("no-permission", f"UID {os.geteuid()} may not read {name}") from None
    except OSError as error:
        raise Unusable("unreadable", f"can't read {name}: {error.strerror}") from None
    if size < expected:
        raise Unusable("malformed", f"{name} is cut short, at {size} bytes")


def _tensor_bytes(header: bytes, name: str) -> int:
    try:
        tensors = json.loads(header)
        tensors.pop("__metadata__", None)
        return max((int(tensor["data_offsets"][1]) for tensor in tensors.values()), default=0)
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        raise Unusable("malformed", f"{name} is not a safetensors file") from None


def _suggest_folder(folder: str) -> str:
    parent, name = os.path.split(os.path.normpath(folder))
    try:
        match = nearest(name, os.listdir(parent or "."))
    except OSError:
        match = None
    return f"did you mean {os.path.join(parent, match)}?" if match else "mount the model there"


def _suggest_subfolder(folder: str) -> str:
    for depth in ("*", "snapshots/*"):
        if found := sorted(glob.glob(os.path.join(glob.escape(folder), depth, "config.json"))):
            return f"did you mean {os.path.dirname(found[0])}?"
    return "mount the folder that holds config.json and the weights"
