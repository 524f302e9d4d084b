"""Parses other people's Python, which may be damaged or written for another version."""

import ast
import warnings


def parse_quietly(source: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
