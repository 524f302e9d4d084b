"""Finds a module's import statements by a text search.

A syntax tree of every module that `import torch` runs would take longer than the checks themselves.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

# Searching for the keyword and reading back is quicker than trying the start of every line.
_IMPORT = re.compile(r"import(?<!\wimport)\b[ \t]*(\([^)]*\)|[^\n;\\]*(?:\\\n[^\n;\\]*)*)")
# It looks ahead, so that the word in a comment can't swallow the statements after it.
_IMPORT_IN_RAW_TEXT = re.compile(r"import(?<!\wimport) +(?=(\([^()]*\)|.*))")
_BEFORE_IMPORT = re.compile(r"([ \t]*|[^\n\"']*[:;][ \t]*)(?:from[ \t]+(\.*)([\w.]*)[ \t]+)?")
_MAX_BEFORE_IMPORT = 300
_COMMENT = re.compile("#.*")
_PUNCTUATION = re.compile(r"[()\\]")


class ImportedName(NamedTuple):
    name: str  # dotted after a plain `import`; "*" for a star import
    alias: str  # empty without `as`


class ImportStatement(NamedTuple):
    line_start: int  # the offset of its line in the text
    top_level: bool  # nothing stands before it, so it runs whenever the module is imported
    from_module: str  # absolute; empty for a plain `import`
    names: tuple[ImportedName, ...]


def find_imports(text: str, package: str, *, raw: bool = False) -> Iterator[ImportStatement]:
    """The imports in `text`, which starts with a newline. Relative ones start from `package`.

    `raw` says that the text still has its comments. Then only a statement that starts its line
    counts, and only brackets continue it on the next.
    """
    for match in (_IMPORT_IN_RAW_TEXT if raw else _IMPORT).finditer(text):
        keyword = match.start()
        start = text.rfind("\n", max(keyword - _MAX_BEFORE_IMPORT, 0), keyword) + 1
        before = _BEFORE_IMPORT.fullmatch(text, start, keyword) if start else None
        if before is None:
            continue
        prefix, dots, module = before.groups("")
        if raw and prefix.strip():
            continue
        module = absolute_module(module, len(dots), package)
        yield ImportStatement(start, not prefix, module, _names(match[1]))


def absolute_module(module: str | None, level: int, package: str) -> str:
    """What `from ..module` means in `package`. Above the top, it starts with "?"."""
    if not level:
        return module or ""
    parents = package.split(".")
    base = parents[: len(parents) - level + 1] if package and level <= len(parents) else ["?"]
    return ".".join([*base, module] if module else base)


@lru_cache(maxsize=1 << 14)  # the same lines head file after file
def _names(listed: str) -> tuple[ImportedName, ...]:
    listed = _PUNCTUATION.sub(" ", _COMMENT.sub("", listed).partition(";")[0])
    items = filter(None, map(str.split, listed.split(",")))
    return tuple(ImportedName(name, rest[-1] if rest else "") for name, *rest in items)
