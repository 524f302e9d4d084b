"""Recognises methods that pass all of their arguments on, untouched, to another method."""

import ast
from typing import NamedTuple

from bakeproof.check.rules.calls.bindings import chain_of


class Forwarding(NamedTuple):
    receiver: str  # "self" or "super"
    name: str
    extra: int  # the positional arguments that it puts in front


def forwarding_in(node: ast.FunctionDef | ast.AsyncFunctionDef) -> Forwarding | None:
    """For `def m(self, *args, **kwargs)` that uses them only in `self.x(*args, **kwargs)`."""
    args = node.args
    named = [*args.posonlyargs, *args.args, *args.kwonlyargs]
    if args.vararg is None or len(named) != 1:
        return None
    packed = {arg.arg for arg in (args.vararg, args.kwarg) if arg}
    parts = list(ast.walk(node))
    uses = sum(isinstance(part, ast.Name) and part.id in packed for part in parts)
    if uses != len(packed) or any(isinstance(part, ast.Try) for part in parts):
        return None
    for call in parts:
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute) and call.args):
            continue
        *extra, last = call.args
        passed = [last.value] if isinstance(last, ast.Starred) else []
        passed += [keyword.value for keyword in call.keywords]
        if [chain_of(one) for one in passed] != [(a.arg,) for a in (args.vararg, args.kwarg) if a]:
            continue
        holder = call.func.value
        if any(isinstance(one, ast.Starred) for one in extra) or any(k.arg for k in call.keywords):
            return None
        if isinstance(holder, ast.Call) and chain_of(holder.func) == ("super",):
            return Forwarding("super", call.func.attr, len(extra))
        if chain_of(holder) == (named[0].arg,):
            return Forwarding("self", call.func.attr, len(extra))
    return None
