"""Asks the bakeproof on the import path about its parsers. No command is run.

`command_lines.py list` prints every command with each flag and choice, alone and in pairs.
`command_lines.py parse` reads such a list, and prints the values that each line gives.
"""

import argparse
import contextlib
import functools
import io
import itertools
import json
import sys
from unittest import mock

from bakeproof.cli.main import main

# Fits every type that an argument has: a number, a path or a name.
VALUE = "7"


class Captured(BaseException):
    """Stops the command line once it has its parser."""


def capture(parser, *_):
    raise Captured(parser)


@functools.cache
def parser_for(*command):
    with mock.patch.object(argparse.ArgumentParser, "parse_args", capture):
        try:
            main(command)
        except Captured as stop:
            return stop.args[0]
    raise AssertionError("main() never called parse_args()")


def parse(line):
    """The innermost parser that `line` names, and its namespace, or None if it is refused."""
    parser = parser_for(*line[:1])
    try:
        with contextlib.redirect_stderr(io.StringIO()):
            namespace = parser.parse_args(line)
    except SystemExit:
        namespace = None
    for word in line:
        if word not in subcommands(parser):
            break
        parser = subcommands(parser)[word]
    return parser, namespace


def subcommands(parser):
    groups = (a for a in parser._actions if isinstance(a, argparse._SubParsersAction))
    return {name: child for group in groups for name, child in group.choices.items()}


def arguments_of(parser):
    return [action for action in parser._actions if action.dest != "help"]


def spellings(action):
    values = [[] if action.nargs == 0 else [str(value)] for value in action.choices or [VALUE]]
    if action.nargs in ("*", "+", argparse.REMAINDER):
        values.append([VALUE, VALUE])
    if not action.option_strings:
        return values
    return [[flag, *value] for flag in action.option_strings for value in values]


def command_lines(command):
    parser, _ = parse(command)
    if names := subcommands(parser):
        return [line for name in names for line in command_lines([*command, name])]
    words = [spelling for action in arguments_of(parser) for spelling in spellings(action)]
    extras = [[], *words, *(a + b for a, b in itertools.combinations_with_replacement(words, 2))]
    lines = []
    for extra in extras:
        # The first form that has as many operands as the command requires.
        forms = ([*command, *[VALUE] * count, *extra] for count in range(3))
        lines += itertools.islice((form for form in forms if parse(form)[1]), 1)
    return lines


def values_of(line):
    """By flag or by position, since the names that the code gives them are internal."""
    parser, namespace = parse(line)
    if namespace is None:
        return "refused"
    positions = itertools.count(1)
    return {
        name: getattr(namespace, action.dest, None)
        for action in arguments_of(parser)
        for name in action.option_strings or [f"operand {next(positions)}"]
    }


if __name__ == "__main__":
    if sys.argv[1] == "list":
        print(json.dumps(command_lines([])))
    else:
        print(json.dumps({" ".join(x): values_of(x) for x in json.load(sys.stdin)}, default=str))
