"""Finds the server in a command, behind whatever starts it."""

import enum
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from bakeproof.core.errors import BakeproofError
from bakeproof.doctor.shell import ASSIGNMENT, Command, Script


class Program(enum.Enum):
    VLLM = "vllm serve"
    ROUTER = "vllm-router"


_STARTS = {
    ("vllm", "serve"): Program.VLLM,
    ("vllm-router",): Program.ROUTER,
    ("-m", "vllm.entrypoints.cli.main", "serve"): Program.VLLM,
    ("-m", "vllm.entrypoints.openai.api_server"): Program.VLLM,
    ("-m", "vllm_router.launch_router"): Program.ROUTER,
}
_SHELLS = ("sh", "bash", "dash", "ash", "ksh", "zsh")
_SCRIPT_OPTION = re.compile(r"-[a-zA-Z]*c[a-zA-Z]*")
# Words after which a server's name is only mentioned.
_MENTIONS = ("echo", "printf", "pip", "pip3", "which", "pgrep", "pkill", "grep", "bakeproof")


def find_servers(words: Sequence[str], env: Mapping[str, str]) -> list[tuple[Program, Command]]:
    """Each server with its arguments, in the order written. There is at least one."""
    is_one_line = len(words) == 1
    try:
        given = Command(["sh", "-c", words[0]] if is_one_line else list(words), dict(env))
        servers = list(_servers(given))
    except RecursionError:
        raise BakeproofError("the command is nested too deeply to read") from None
    if not servers:
        raise BakeproofError(
            "the command after -- starts neither `vllm serve` nor `vllm-router`",
            fix="give the server's whole command: bakeproof doctor -- vllm serve MODEL --port 8000",
        )
    return servers


def _servers(command: Command) -> Iterator[tuple[Program, Command]]:
    words, env = command.words, dict(command.env)
    for index, word in enumerate(words):
        if assignment := ASSIGNMENT.fullmatch(word):
            env[assignment[1]] = assignment[3]
            continue
        name, rest = os.path.basename(word), words[index + 1 :]
        if name in _MENTIONS:
            return
        if name in _SHELLS and (script := _script(rest)):
            for inner in Script(script[0], env, script[1:] or [name]).commands():
                folder = os.path.join(command.folder, inner.folder)
                yield from _servers(replace(inner, folder=folder))
            return
        for start, program in _STARTS.items():
            if (name, *rest[: len(start) - 1]) == start:
                yield program, Command(rest[len(start) - 1 :], env, command.folder)
                return


def _script(arguments: list[str]) -> list[str]:
    """The text that a shell gets with -c, and what follows it."""
    has_script = is_value = False
    for index, word in enumerate(arguments):
        if not (is_value or word.startswith(("-", "+"))):
            return arguments[index:] if has_script else []
        has_script = has_script or _SCRIPT_OPTION.fullmatch(word) is not None
        is_value = re.fullmatch(r"[-+][a-zA-Z]*[oO]", word) is not None  # as in -euo pipefail
    return []
