"""Gives pytest the `--image` option. A conftest.py found through --pyargs is read too late."""

import re

import pytest


def pytest_load_initial_conftests(parser: pytest.Parser, args: list[str]) -> None:
    # pytest loads this in every project, and some have an --image of their own.
    if any(re.search(r"bakeproof[./]smoke\b", argument) for argument in args):
        parser.addoption(
            "--image", action="append", default=[], help="an image to check; can be repeated"
        )
