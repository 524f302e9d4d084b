"""Tells what a command line or a start-up script will start, where that is certain."""

import posixpath
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

SHELLS = frozenset({"sh", "ash", "bash", "dash", "ksh", "zsh"})
_MAX_WORDS = 1000
# Programs that only start the rest of their command line.
_LAUNCHERS = frozenset({"exec", "env", "nohup", "tini", "tini-static", "dumb-init", "catatonit"})
_SHELL_WORD = re.compile(
    r"[.:!]|\[+|alias|break|case|cd|command|declare|echo|eval|exit|export|false|for|function|if|"
    r"kill|local|printf|pwd|read|readonly|set|shift|shopt|source|test|time|trap|true|type|ulimit|"
    r"umask|unset|until|wait|while|bg|builtin|fg|getopts|hash|jobs|let|mapfile|popd|pushd|typeset"
)
_SHELL_SHEBANG = re.compile(rf"#!.*\b({'|'.join(sorted(SHELLS))})\b")
# Lines that change neither the files nor where programs are looked for.
_HARMLESS = re.compile(
    r"#.*|(set [-+]\w|(echo|ulimit|umask) |(export )?(?!PATH=|PYTHON)\w+=)[^;&|<>`(]*"
)
_ALL_ARGUMENTS = re.compile(r'"?\$\{?@\}?"?')


@dataclass(frozen=True)
class Handover:
    words: tuple[str, ...]
    # False if the script first does something that might make the command work.
    is_certain: bool


def handover(script: bytes, arguments: Sequence[str]) -> Handover | None:
    """The command of a shell script's last line, if that is an `exec`."""
    text = script.decode(errors="replace").replace("\\\n", " ")
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if len(lines) < 2 or not _SHELL_SHEBANG.match(lines[0]) or not lines[-1].startswith("exec "):
        return None
    command = lines[-1].removeprefix("exec ").strip()
    words = arguments if _ALL_ARGUMENTS.fullmatch(command) else _first_command(command)
    is_certain = all(map(_HARMLESS.fullmatch, lines[:-1]))
    return Handover(tuple(words), is_certain) if words else None


def unwrap(words: Sequence[str]) -> list[tuple[str, ...]]:
    """A command line, then each line that it is certain to start."""
    lines: list[tuple[str, ...]] = []
    while words:
        if not lines or not (words[0] == "exec" or _SHELL_WORD.fullmatch(words[0])):
            lines.append(tuple(words))
        words = _started_by(words)
    return lines


def _started_by(words: Sequence[str]) -> Sequence[str]:
    name = posixpath.basename(words[0])
    if len(words) > _MAX_WORDS:
        return ()
    if name in SHELLS and len(words) > 2 and words[1] in ("-c", "-ec", "-ce", "-exc", "-euc"):
        return _first_command(words[2])
    if name not in _LAUNCHERS:
        return ()
    rest = list(words[1:])
    if "--" in rest and rest[0].startswith("-") and name != "env":
        return rest[rest.index("--") + 1 :]
    return _without_assignments(rest)


def _first_command(script: str) -> Sequence[str]:
    """The first command of a shell line, unless the shell might excuse or alter it."""
    lexer = shlex.shlex(script, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        tokens = list(lexer)
    except ValueError:
        return ()
    words = []
    for token in tokens:
        if token == "&&":
            break
        if token and not token.strip("();|&<>"):
            return ()
        words.append(token)
    if "||" in tokens or "\n" in script.strip() or not words or _SHELL_WORD.fullmatch(words[0]):
        return ()
    return _without_assignments(words)


def _without_assignments(words: list[str]) -> Sequence[str]:
    while words and "=" in words[0] and words[0].partition("=")[0].isidentifier():
        if words.pop(0).startswith("PATH="):
            return ()
    is_plain = words and words[0] and not set(words[0]) & set("$`*?~{<>") and words[0][0] != "-"
    return words if is_plain else ()
