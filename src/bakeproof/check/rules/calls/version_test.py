"""Works out plain version tests, such as `Version(host.__version__).release[:2] == (2, 5)`."""

import ast
import enum
import operator
import re
from collections.abc import Callable
from typing import NamedTuple

from packaging.version import Version

from bakeproof.check.rules.calls.bindings import chain_of
from bakeproof.check.rules.calls.origins import Origins, Site

_Numbers = tuple[int, ...]
_COMPARISONS: dict[type[ast.cmpop], Callable[[_Numbers, _Numbers], bool]] = {
    ast.Lt: operator.lt,
    ast.GtE: operator.ge,
    ast.Gt: operator.gt,
    ast.LtE: operator.le,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_PARSERS = frozenset({"Version", "parse", "parse_version", "LooseVersion"})
_PARTS = {"release": slice(None), "major": slice(0, 1), "minor": slice(1, 2)}
_MAX_DEPTH = 8


class _Form(enum.Enum):
    TEXT = enum.auto()
    PARSED = enum.auto()  # more may follow the numbers
    NUMBERS = enum.auto()


class _Release(NamedTuple):
    numbers: _Numbers
    form: _Form


def outcome(test: ast.expr, site: Site, origins: Origins) -> bool | None:
    """The result of comparing an installed version with a literal one, or None."""
    if not isinstance(test, ast.Compare) or len(test.ops) != 1:
        return None
    compare, reader = _COMPARISONS.get(type(test.ops[0])), _Reader(origins)
    left, right = (reader.release(side, site) for side in (test.left, test.comparators[0]))
    if compare is None or left is None or right is None or not reader.met_installed:
        return None
    result = compare(left.numbers, right.numbers)
    if left.form is right.form is _Form.NUMBERS:
        return result
    shared = min(len(left.numbers), len(right.numbers))
    if left.numbers[:shared] == right.numbers[:shared]:
        return None  # it hangs on suffixes and on how the code parses them
    texts = (tuple(".".join(map(str, side.numbers)).encode()) for side in (left, right))
    return None if right.form is _Form.TEXT and compare(*texts) != result else result


class _Reader:
    def __init__(self, origins: Origins) -> None:
        self._origins = origins
        self._python = origins.modules.python
        self.met_installed = False

    def release(self, node: ast.expr, site: Site, depth: int = 0) -> _Release | None:
        if depth > _MAX_DEPTH:
            return None
        if isinstance(node, ast.Constant | ast.Tuple):
            return _literal(node)
        if installed := self._installed(node, site):
            self.met_installed = True
            return installed
        if isinstance(node, ast.Call):
            parses = len(node.args) == 1 and "".join(chain_of(node.func)[-1:]) in _PARSERS
            text = self.release(node.args[0], site, depth + 1) if parses else None
            return _Release(text.numbers, _Form.PARSED) if text else None
        if isinstance(node, ast.Attribute | ast.Subscript) and (part := _part(node)):
            whole = self.release(node.value, site, depth + 1)
            if whole is None or whole.form is _Form.TEXT or (part.stop or 0) > len(whole.numbers):
                return None
            return _Release(whole.numbers[part], _Form.NUMBERS)
        origins = self._origins.of(node, site)
        if len(origins) == 1 and isinstance(origins[0].node, ast.expr):
            return self.release(origins[0].node, origins[0].site, depth + 1)
        return None

    def _installed(self, node: ast.expr, site: Site) -> _Release | None:
        python, found = self._python, None
        if isinstance(node, ast.Call) and chain_of(node.func)[-1:] == ("version",) and node.args:
            found = python.distribution(str(getattr(node.args[0], "value", "")))
        name = self._origins.imported_as(chain_of(node), site.module)
        if name == "sys.version_info":
            return _Release(python.version, _Form.PARSED)
        if name.endswith(".__version__"):
            found = python.owner(python.find_module(name.rpartition(".")[0]) or "")
        return _parsed(found.version) if found else None


def _part(node: ast.Attribute | ast.Subscript) -> slice | None:
    if isinstance(node, ast.Attribute):
        return _PARTS.get(node.attr)
    index = node.slice
    if isinstance(index, ast.Constant) and isinstance(index.value, int):
        return slice(index.value, index.value + 1)
    if isinstance(index, ast.Slice) and not (index.lower or index.step):
        stop = getattr(index.upper, "value", None)
        return slice(stop) if isinstance(stop, int) else None
    return None


def _literal(node: ast.Constant | ast.Tuple) -> _Release | None:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return _parsed(node.value)
    parts = [getattr(part, "value", None) for part in getattr(node, "elts", [node])]
    numbers = tuple(part for part in parts if isinstance(part, int))
    return _Release(numbers, _Form.NUMBERS) if len(numbers) == len(parts) else None


def _parsed(text: str) -> _Release | None:
    try:
        return _Release(Version(text).release, _Form.TEXT) if re.match(r"v?\d", text) else None
    except ValueError:
        return None
