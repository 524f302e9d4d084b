"""The scopes that functions, lambdas and comprehensions open."""

import ast
from collections.abc import Iterable

from bakeproof.check.rules.calls.bindings import OPAQUE, Bindings, chain_of, collect_bindings
from bakeproof.check.rules.calls.values import Class, Instance, Scope


def function_scope(
    outer: Scope, node: ast.FunctionDef | ast.AsyncFunctionDef, owner: Class | None
) -> Scope:
    module = outer.module
    text = module.source.text_of(node) if module.source else ""
    bindings = collect_bindings(node.body, module.parent, text)
    scope = Scope(module, bindings, outer, owner)
    names = parameter_names(node.args)
    # Only these two names say for certain that a method isn't static in some roundabout way.
    if owner and names and names[0] in ("self", "cls") and names[0] not in bindings.names:
        scope.known[names[0]] = Instance(owner, exact=False) if names[0] == "self" else None
    for arg in (*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs):
        if arg.annotation and arg.arg not in bindings.names:
            scope.annotated[arg.arg] = chain_of(arg.annotation)
    for name in names:
        bindings.add(name, OPAQUE)
    return scope


def opaque_scope(outer: Scope, names: Iterable[str]) -> Scope:
    """A scope in which `names` hide whatever they meant outside."""
    return Scope(outer.module, Bindings({name: [OPAQUE] for name in names}), outer, outer.owner)


def parameter_names(args: ast.arguments) -> list[str]:
    every = (*args.posonlyargs, *args.args, args.vararg, *args.kwonlyargs, args.kwarg)
    return [arg.arg for arg in every if arg]
