"""Which exceptions a `try` or a `with` keeps from ending the code around it."""

import ast
import builtins
import re

from bakeproof.check.rules.calls.bindings import chain_of
from bakeproof.check.rules.calls.modules import PythonModule

_CATCH_ALL = frozenset({"Exception", "BaseException"})
# Those that a fault in an import or a call raises.
_FAULTS = ("ModuleNotFoundError", "ImportError", "AttributeError", "TypeError")


def handler_for(handlers: list[ast.ExceptHandler], exception: str) -> ast.ExceptHandler | None:
    return next((one for one in handlers if _covers(_exception_names(one.type), exception)), None)


def survived_in(node: ast.Try) -> set[str]:
    """The faults after which the code goes on. A clause that raises again is no guard."""
    handlers = {fault: handler_for(node.handlers, fault) for fault in _FAULTS}
    return {fault for fault, one in handlers.items() if one and not _always_raises(one.body)}


def survived_under(node: ast.With | ast.AsyncWith) -> set[str]:
    names: list[str] = []
    for item in node.items:
        call = item.context_expr
        if isinstance(call, ast.Call) and chain_of(call.func)[-1:] in (("suppress",), ("raises",)):
            names += (name for argument in call.args for name in _exception_names(argument))
        elif all(isinstance(inner, ast.Import | ast.ImportFrom) for inner in node.body):
            names.append("ImportError")  # A block of nothing but imports is there to steer them.
    return {fault for fault in _FAULTS if _covers(names, fault)}


def is_only_tried(module: PythonModule, function: str, exception: str) -> bool:
    """Whether its module uses the function, and only inside a `try` that survives the exception."""
    uses = len(re.findall(rf"\b{function}\b", module.text)) - 1 if function else 0
    tried = {
        part
        for node in (module.source.nodes() if uses and module.source else ())
        if isinstance(node, ast.Try) and exception in survived_in(node)
        for statement in node.body
        for part in ast.walk(statement)
        if isinstance(part, ast.Call) and chain_of(part.func)[-1:] == (function,)
    }
    return 0 < uses == len(tried)


def _covers(names: list[str], exception: str) -> bool:
    if exception == "TypeError":  # Naming it is how code tries one signature and then another.
        return exception in names
    parents = {"ImportError"} if exception == "ModuleNotFoundError" else set()
    return not (_CATCH_ALL | parents | {exception}).isdisjoint(names)


def _always_raises(block: list[ast.stmt]) -> bool:
    parts = (part for statement in block for part in ast.walk(statement))
    if not block or any(isinstance(one, ast.Return | ast.Continue | ast.Break) for one in parts):
        return False
    last = block[-1]
    if isinstance(last, ast.If):
        return _always_raises(last.body) and _always_raises(last.orelse)
    call = last.value if isinstance(last, ast.Expr) else None
    exits = isinstance(call, ast.Call) and chain_of(call.func) == ("sys", "exit")
    return exits or isinstance(last, ast.Raise)


def _exception_names(node: ast.expr | None) -> list[str]:
    if isinstance(node, ast.Tuple):
        return [name for part in node.elts for name in _exception_names(part)]
    name = "".join(chain_of(node)[-1:]) if node else ""
    is_class = hasattr(builtins, name) or name.endswith(("Error", "Exception", "Warning"))
    # A bare clause, or a variable that may hold anything.
    return [name if is_class else "Exception"]
