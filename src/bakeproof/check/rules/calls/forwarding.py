"""Recognises methods that pass their arguments on, or their spare keywords, to another method."""

import ast
from typing import NamedTuple

from bakeproof.check.rules.calls.bindings import chain_of


class Forwarding(NamedTuple):
    receiver: str  # "self" or "super"
    name: str
    extra: int  # the positional arguments that it puts in front


class KeywordForwarding(NamedTuple):
    base: tuple[str, ...]  # the class that it names; empty for `super()`
    taken_out: frozenset[str]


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


def keyword_forwarding_in(
    node: ast.FunctionDef | ast.AsyncFunctionDef, owner: str
) -> KeywordForwarding | None:
    """For a method that always hands its `**kwargs` to a base's method of the same name."""
    if node.args.kwarg is None:
        return None
    packed = (node.args.kwarg.arg,)
    before: list[ast.AST] = []
    for statement in node.body:
        call = getattr(statement, "value", None)
        if (
            isinstance(call, ast.Call)
            and isinstance(call.func, ast.Attribute)
            and call.func.attr == node.name
            and any(one.arg is None and chain_of(one.value) == packed for one in call.keywords)
        ):
            holder = call.func.value
            is_super = ast.unparse(holder) in ("super()", f"super({owner}, self)")
            arguments = [*call.args, *(one.value for one in call.keywords if one.arg)]
            before += (part for argument in arguments for part in ast.walk(argument))
            taken_out = _taken_out(before, packed)
            if taken_out is None or not (is_super or chain_of(holder)):
                return None
            return KeywordForwarding(chain_of(holder), taken_out)
        before += ast.walk(statement)
    return None


def _taken_out(nodes: list[ast.AST], packed: tuple[str]) -> frozenset[str] | None:
    """The keys that this code removes from the dictionary, or None if it may do more."""
    taken, understood = set(), 0
    for node in nodes:
        if isinstance(node, ast.Return):
            return None
        key: ast.expr | None = None
        if isinstance(node, ast.Call) and chain_of(node.func)[:-1] == packed:
            method = chain_of(node.func)[-1]
            understood += method in ("get", "setdefault", "update", "pop")
            key = node.args[0] if method == "pop" and node.args else None
        elif isinstance(node, ast.Subscript) and chain_of(node.value) == packed:
            understood += 1
            key = node.slice if isinstance(node.ctx, ast.Del) else None
        elif isinstance(node, ast.Compare) and chain_of(node.comparators[0]) == packed:
            understood += 1
        if isinstance(key, ast.Constant):
            taken.add(str(key.value))
        elif key:
            return None
    uses = sum(isinstance(node, ast.Name) and (node.id,) == packed for node in nodes)
    return frozenset(taken) if uses == understood else None
