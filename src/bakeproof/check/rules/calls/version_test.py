"""Works out plain version tests, such as `Version(host.__version__) >= Version("2.1")`."""

import ast
import operator
import re
from collections.abc import Callable

from packaging.version import Version

from bakeproof.check.rules.calls.bindings import chain_of
from bakeproof.check.rules.calls.modules import PythonModule
from bakeproof.pyenv.environment import PythonEnv

_Release = tuple[int, ...]
_COMPARISONS: dict[type[ast.cmpop], Callable[[_Release, _Release], bool]] = {
    ast.Lt: operator.lt,
    ast.GtE: operator.ge,
    ast.Gt: operator.gt,
    ast.LtE: operator.le,
}
_PARSERS = frozenset({"Version", "parse", "parse_version", "LooseVersion"})


def outcome(test: ast.expr, module: PythonModule, python: PythonEnv) -> bool | None:
    """The result of comparing an installed version with a literal one, or None."""
    if not isinstance(test, ast.Compare) or len(test.ops) != 1:
        return None
    compare = _COMPARISONS.get(type(test.ops[0]))
    left, right = (_release(side, module, python) for side in (test.left, test.comparators[0]))
    if compare is None or left is None or right is None:
        return None
    shared = min(len(left), len(right))
    if left[:shared] == right[:shared]:
        return None  # it hangs on suffixes and on how the code parses them
    result = compare(left, right)
    as_text = compare(*(tuple(".".join(map(str, side)).encode()) for side in (left, right)))
    is_text = isinstance(getattr(test.comparators[0], "value", None), str)
    return None if is_text and as_text != result else result


def _release(node: ast.expr, module: PythonModule, python: PythonEnv) -> _Release | None:
    if isinstance(node, ast.Call) and len(node.args) == 1:
        function, argument = "".join(chain_of(node.func)[-1:]), node.args[0]
        if function == "version" and isinstance(argument, ast.Constant):
            found = python.distribution(str(argument.value))
            return _parsed(found.version) if found else None
        return _release(argument, module, python) if function in _PARSERS else None
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return _parsed(node.value)
    if isinstance(node, ast.Tuple):
        parts = [getattr(part, "value", None) for part in node.elts]
        numbers = tuple(part for part in parts if isinstance(part, int))
        return numbers if len(numbers) == len(parts) else None
    chain = chain_of(node)
    if chain == ("sys", "version_info"):
        return python.version
    if len(chain) == 2 and chain[1] == "__version__":
        for mention in module.mentions:
            if mention.bound_as == chain[0] and mention.imported.name is None:
                owner = python.owner(python.find_module(mention.imported.module) or "")
                return _parsed(owner.version) if owner else None
    return None


def _parsed(text: str) -> _Release | None:
    try:
        return Version(text).release if re.match(r"v?\d", text) else None
    except ValueError:
        return None
