"""What a condition or an `except` clause says about the code that it guards."""

import ast
import enum
import re

from bakeproof.check.rules.calls.bindings import chain_of
from bakeproof.check.rules.calls.modules import PythonModule
from bakeproof.check.rules.calls.source import parse_expression
from bakeproof.check.rules.calls.version_test import outcome
from bakeproof.pyenv.environment import PythonEnv

_CATCH_ALL = frozenset({"Exception", "BaseException"})
_ABOUT_API = re.compile(
    r"version|(?:^|_)ver(?:_|$)|signature|argspec|co_varnames|hasattr|getattr|^dir$|legacy|newer"
    r"|(?:^|_)fields(?:__)?$|__annotations__"
    r"|older|greater|at_?least|(?:^|_)(?:[gl][et]|new|old|api|pre|v?\d+|accepts?|takes)(?:_|$)",
    re.IGNORECASE,
)
_ABOUT_PRESENCE = re.compile(
    r"avail|(?:^|_)ha(?:s|ve)(?:_|$)|install|find_spec|support|platform|import|found|(?:^|_)is_",
    re.IGNORECASE,
)
_VERSION_TEXT = re.compile(r"v?\d+\.\d+[\w.+*]*")
_NAME = re.compile(r"[A-Za-z_]\w*")


class GuardKind(enum.IntEnum):
    ORDINARY = 0
    PRESENCE = 1  # asks whether a package, a feature or a device is there
    API = 2  # asks which version is there, or what it takes


def caught_by(handlers: list[ast.ExceptHandler]) -> set[str]:
    """The names of the exceptions that these clauses catch."""
    return {name for handler in handlers for name in _exception_names(handler.type)}


def suppressed_by(node: ast.With | ast.AsyncWith) -> set[str]:
    calls = (item.context_expr for item in node.items if isinstance(item.context_expr, ast.Call))
    names: set[str] = set()
    for call in calls:
        function = "".join(chain_of(call.func)[-1:])
        if function in ("suppress", "raises"):
            names.update(name for argument in call.args for name in _exception_names(argument))
        elif re.search("import|optional", function, re.IGNORECASE):
            names.add("ImportError")
    return names


def catches(caught: frozenset[str] | set[str], exception: str) -> bool:
    parents = {"ImportError"} if exception == "ModuleNotFoundError" else set()
    return not caught.isdisjoint(_CATCH_ALL | parents | {exception})


def is_only_tried(module: PythonModule, function: str, exception: str) -> bool:
    """Whether a private function is used, and only inside a `try` that catches the exception."""
    uses = len(re.findall(rf"\b{function}\b", module.text)) - 1 if function[:1] == "_" else 0
    tried = {
        part
        for node in (module.source.nodes() if uses and module.source else ())
        if isinstance(node, ast.Try) and catches(caught_by(node.handlers), exception)
        for statement in node.body
        for part in ast.walk(statement)
        if isinstance(part, ast.Call) and chain_of(part.func)[-1:] == (function,)
    }
    return 0 < uses == len(tried)


def classify(
    test: ast.expr, module: PythonModule, python: PythonEnv
) -> tuple[GuardKind, bool | None]:
    """What kind of test it is and, for a version test that can be worked out, its result."""
    words = _words(test)
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        kind, result = classify(test.operand, module, python)
        return kind, None if result is None else not result
    # A flag says as much as the expression that it was set from.
    values = [text for word in words for text in _assigned_values(word, module)]
    about_api = any(_ABOUT_API.search(word) or _VERSION_TEXT.fullmatch(word) for word in words)
    if about_api or any(map(_is_about_api, values)):
        flag = isinstance(test, ast.Name) and len(values) == 1 and parse_expression(values[0])
        return GuardKind.API, outcome(flag or test, module, python)
    if any(_ABOUT_PRESENCE.search(word) for word in words):
        return GuardKind.PRESENCE, None
    is_flag = isinstance(test, ast.Name) and test.id.isupper()
    compares_import = isinstance(test, ast.Compare | ast.Name) and "None" in values
    if is_flag or compares_import or {"True", "False"} <= set(values):
        return GuardKind.PRESENCE, None
    return GuardKind.ORDINARY, None


def _exception_names(node: ast.expr | None) -> list[str]:
    if isinstance(node, ast.Tuple):
        return [name for part in node.elts for name in _exception_names(part)]
    name = "".join(chain_of(node)[-1:]) if node else ""
    # A bare clause, or a variable that may hold anything.
    return [name if name.endswith(("Error", "Exception", "Warning", "Interrupt")) else "Exception"]


def _words(test: ast.expr) -> list[str]:
    words = []
    for node in ast.walk(test):
        word = getattr(node, "id", None) or getattr(node, "attr", None)
        if isinstance(node, ast.Constant) and _VERSION_TEXT.fullmatch(str(node.value)[:40]):
            word = node.value if isinstance(node.value, str) else None
        if word:
            words.append(word)
    return words


def _assigned_values(name: str, module: PythonModule) -> list[str]:
    """The right-hand sides of the file's assignments to a name or an attribute."""
    pattern = rf"{re.escape(name)}(?<!\w{re.escape(name)})(?:: \w+)? = (\([^=]*?\)(?=\n)|[^\n]*)"
    return [text.strip() for text in re.findall(pattern, module.text)]


def _is_about_api(value: str) -> bool:
    return any(_ABOUT_API.search(word) for word in _NAME.findall(value))
