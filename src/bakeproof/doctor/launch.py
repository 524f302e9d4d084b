"""The environment and flags that the server would get."""

import json
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from string import Template
from typing import Any

from bakeproof.core.errors import BakeproofError
from bakeproof.doctor.result import Result, Topic
from bakeproof.doctor.settings_file import Unusable, parse_json, read_yaml


class Program(Enum):
    VLLM = "vllm serve"
    ROUTER = "vllm-router"


_STARTS = {
    ("vllm", "serve"): Program.VLLM,
    ("vllm-router",): Program.ROUTER,
    ("-m", "vllm.entrypoints.openai.api_server"): Program.VLLM,
    ("-m", "vllm_router.launch_router"): Program.ROUTER,
}
_SHORT_FLAGS = {
    "-tp": "--tensor-parallel-size",
    "-pp": "--pipeline-parallel-size",
    "-dp": "--data-parallel-size",
    "-dpl": "--data-parallel-size-local",
    "-n": "--nnodes",
}
_OTHER_MACHINES = {"--data-parallel-rank", "--data-parallel-address", "--data-parallel-backend"}
# Enough of vLLM's flags to find the model in `vllm serve --port 8000 MODEL`.
_TAKE_ONE_WORD = {
    *_SHORT_FLAGS.values(),
    "--host",
    "--port",
    "--dtype",
    "--max-model-len",
    "--config",
}
_FLAG = re.compile(r"--?[A-Za-z]")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_TRUE = {"1", "true", "yes", "on"}
KV_TRANSFER = "--kv-transfer-config"


@dataclass
class Launch:
    env: dict[str, str]
    program: Program | None = None
    # Every use of a flag, in order, with the words that follow it.
    flags: dict[str, list[list[str]]] = field(default_factory=dict)
    model: str = ""
    kv_transfer: dict[str, Any] = field(default_factory=dict)
    problems: list[Result] = field(default_factory=list)

    def variable(self, name: str) -> str:
        return self.env.get(name, "")

    def enabled(self, name: str) -> bool:
        return self.variable(name).lower() in _TRUE

    def flag(self, name: str, default: str = "") -> str:
        uses = self.flags.get(name)
        return uses[-1][0] if uses and uses[-1] else default

    def count(self, name: str, default: int = 1) -> int:
        value = self.flag(name)
        return int(value) if value.isdecimal() else default

    @property
    def local_workers(self) -> int:
        """How many devices the server takes on this machine, at the least."""
        if self.flag("--distributed-executor-backend") == "ray":
            return 1
        replica = self.count("--tensor-parallel-size") * self.count("--pipeline-parallel-size")
        nodes = max(self.count("--nnodes"), 1)
        spread = self.flags.keys() & _OTHER_MACHINES
        replicas = 1 if spread else self.count("--data-parallel-size")
        if nodes > 1:
            return max(replica * replicas // nodes, 1)
        return replica * self.count("--data-parallel-size-local", replicas)

    @property
    def connectors(self) -> list["Connector"]:
        return _connectors(self.kv_transfer)


@dataclass(frozen=True)
class Connector:
    name: str
    settings: Mapping[str, Any]
    extra: Mapping[str, Any]


def _connectors(settings: object) -> list[Connector]:
    """The connector and, for a MultiConnector, those inside it."""
    if not isinstance(settings, dict) or not settings.get("kv_connector"):
        return []
    extra = settings.get("kv_connector_extra_config")
    extra = extra if isinstance(extra, dict) else {}
    children = extra.get("connectors")
    inner = [c for child in children for c in _connectors(child)] if type(children) is list else []
    return [Connector(str(settings["kv_connector"]), settings, extra), *inner]


def read_launch(command: Sequence[str], env: Mapping[str, str]) -> Launch:
    launch = Launch(dict(env))
    if not command:
        return launch
    launch.program, arguments = _find_program(_unwrap_shell(command, env), launch.env)
    positional = _read_flags(arguments, launch)
    if launch.program is Program.VLLM:
        _read_config_file(launch)
        launch.model = positional[0] if positional else launch.flag("--model")
        _read_kv_transfer(launch)
    return launch


def _unwrap_shell(command: Sequence[str], env: Mapping[str, str]) -> list[str]:
    """Pods often run `sh -c "vllm serve ..."`. Nothing is run: only variables are filled in."""
    shell = os.path.basename(command[0]) in ("sh", "bash")
    if not (len(command) == 1 or (shell and len(command) == 3 and command[1].endswith("c"))):
        return list(command)
    try:
        words = shlex.split(command[-1].replace("\\\n", " "))
    except ValueError as error:
        raise BakeproofError(f"can't split the command into words: {error}") from None
    return [Template(word).safe_substitute(env) for word in words]


def _find_program(words: list[str], env: dict[str, str]) -> tuple[Program, list[str]]:
    for index, word in enumerate(words):
        if assignment := _ASSIGNMENT.fullmatch(word):
            env[assignment[1]] = assignment[2]
            continue
        here = (os.path.basename(word), *words[index + 1 : index + 2])
        for start, program in _STARTS.items():
            if here[: len(start)] == start:
                return program, words[index + len(start) :]
    raise BakeproofError(
        "the command after -- starts neither `vllm serve` nor `vllm-router`",
        fix="give the server's whole command: bakeproof doctor -- vllm serve MODEL --port 8000",
    )


def _flag_name(word: str) -> str:
    """vLLM takes _ for - in a flag's name, but not in the JSON keys after its first dot."""
    name, dot, keys = word.partition(".")
    return _SHORT_FLAGS.get(name, name.replace("_", "-")) + dot + keys


def _read_flags(arguments: list[str], launch: Launch) -> list[str]:
    """Fill in the flags, and return the words that belong to none."""
    values = positional = list[str]()
    name = ""
    for word in arguments:
        if _FLAG.match(word):
            name, equals, value = word.partition("=")
            values = [value] if equals else []
            launch.flags.setdefault(_flag_name(name), []).append(values)
        elif values and _flag_name(name) in _TAKE_ONE_WORD:
            positional.append(word)
        else:
            values.append(word)
    return positional


def _read_config_file(launch: Launch) -> None:
    path = launch.flag("--config")
    if not path:
        return
    try:
        settings = read_yaml(path)
    except Unusable as error:
        topic = Topic("flags", path, "--config")
        launch.problems.append(error.as_result(topic, "mount or correct the file"))
        return
    for key, value in settings.items():
        if value is False or value is None:
            continue
        items = value if isinstance(value, list) else [] if value is True else [value]
        words = [json.dumps(i, default=str) if isinstance(i, dict) else str(i) for i in items]
        # The command line wins over the file.
        launch.flags.setdefault(_flag_name(f"--{key}"), []).insert(0, words)


def _read_kv_transfer(launch: Launch) -> None:
    if KV_TRANSFER in launch.flags:
        try:
            launch.kv_transfer = parse_json(launch.flag(KV_TRANSFER), "the value")
        except Unusable as error:
            hint = "pass one JSON object, in single quotes if a shell reads it"
            launch.problems.append(error.as_result(Topic("flags", KV_TRANSFER), hint))
    for name in launch.flags:
        if name.startswith(f"{KV_TRANSFER}."):
            *parents, key = name.split(".")[1:]
            table = launch.kv_transfer
            for parent in parents:
                if not isinstance(table.get(parent), dict):
                    table[parent] = {}
                table = table[parent]
            try:
                table[key] = json.loads(launch.flag(name))
            except ValueError:
                table[key] = launch.flag(name)
