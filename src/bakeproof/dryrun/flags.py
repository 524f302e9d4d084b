"""Reads the few flags of `vllm serve` that a dry run must know, and refuses those it can't use."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass

from bakeproof.core.errors import BakeproofError

_DEVICE_COUNTS = {
    "--tensor-parallel-size": "-tp",
    "--pipeline-parallel-size": "-pp",
    "--data-parallel-size": "-dp",
    "--prefill-context-parallel-size": "-pcp",
    "--nnodes": "-n",
}
_REFUSED = {
    "--model": "give the model's folder with bakeproof's own --model",
    "--headless": "a headless server takes no requests",
    "--uds": "the dry run asks over TCP",
    "--grpc": "the dry run asks over HTTP",
    "--ssl-certfile": "the dry run asks without TLS",
    "--ssl-keyfile": "the dry run asks without TLS",
}


@dataclass(frozen=True)
class ServeFlags:
    port: int | None
    api_key: str | None
    has_chat_template: bool


def read_flags(flags: Sequence[str]) -> ServeFlags:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for name in (*_REFUSED, "--load-format", "--port", "--chat-template"):
        parser.add_argument(name, dest=name, nargs="?", const="")
    for name, short in _DEVICE_COUNTS.items():
        parser.add_argument(name, short, dest=name, nargs="?", default="1")
    parser.add_argument("--api-key", dest="--api-key", nargs="*")
    given = vars(parser.parse_known_args([_with_dashes(word) for word in flags])[0])

    if flags and not flags[0].startswith("-"):
        raise _refusal(flags[0], _REFUSED["--model"])
    for name, reason in _REFUSED.items():
        if given[name] is not None:
            raise _refusal(name, reason)
    for name in _DEVICE_COUNTS:
        if given[name] != "1":
            raise _refusal(f"{name} {given[name]}", "only one device is pretended")
    if given["--load-format"] not in (None, "dummy"):
        raise _refusal(f"--load-format {given['--load-format']}", "no weights are loaded")
    port = given["--port"]
    if port is not None and not (port.isdecimal() and 0 < int(port) < 65536):
        raise _refusal(f"--port {port}", "it is no port number")
    api_key = next(iter(given["--api-key"] or ()), None)
    return ServeFlags(int(port) if port else None, api_key, bool(given["--chat-template"]))


def _with_dashes(word: str) -> str:
    """vLLM takes --max_model_len for --max-model-len."""
    name, equals, value = word.partition("=")
    return name.replace("_", "-") + equals + value if name.startswith("--") else word


def _refusal(what: str, reason: str) -> BakeproofError:
    return BakeproofError(f"a dry run can't use {what}: {reason}", fix="leave it out")
