"""bakeproof doctor [--format json] [-- COMMAND...]"""

import argparse
import os

from bakeproof.core.errors import EXIT_ERRORS_FOUND, EXIT_OK
from bakeproof.doctor.examine import DEFAULT_TIMEOUT, examine
from bakeproof.doctor.launch import read_launch
from bakeproof.doctor.report import as_json, as_text, count
from bakeproof.doctor.result import Status


def _seconds(text: str) -> float:
    try:
        if 0 < float(text) <= 3600:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError("give a number of seconds above 0, up to 3600")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--format", choices=("text", "json"), default="text")
    parser.add_argument(
        "--timeout",
        type=_seconds,
        default=DEFAULT_TIMEOUT,
        metavar="SECONDS",
        help="how long to wait for all the checks together (default: %(default)g)",
    )
    parser.add_argument(
        "command",
        nargs=argparse.REMAINDER,
        metavar="-- COMMAND",
        help="the `vllm serve` or `vllm-router` command to examine; it is not run",
    )


def run(args: argparse.Namespace) -> int:
    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    results = examine(read_launch(command, os.environ), args.timeout)
    print(as_json(results) if args.format == "json" else as_text(results))
    return EXIT_ERRORS_FOUND if count(results, Status.ERROR) else EXIT_OK
