"""What the statements of one scope bind each name to, without regard to order."""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from bakeproof.check.rules.calls.source import Definition
from bakeproof.pyenv.import_statements import absolute_module

_WALRUS = re.compile(r"=: *(\w+)")  # searched in reversed text, which is ten times quicker
_DECLARED = re.compile(r"(?:global|nonlocal) ([\w, ]+)")


class Imported(NamedTuple):
    module: str
    name: str | None  # None where the module itself is bound


class Assigned(NamedTuple):
    """`x = a.b`, or with `called`, `x = a.b(...)`."""

    chain: tuple[str, ...]
    called: bool


class Fallback(NamedTuple):
    """A binding in an `except` block, which counts only if one of `tried` fails."""

    binding: "Binding"
    tried: tuple[Imported, ...]


# "none" is `x = None`, which only stands in for a value that comes from elsewhere.
Binding = Imported | Assigned | Fallback | Definition | str
OPAQUE, NONE = "opaque", "none"


@dataclass
class Bindings:
    names: dict[str, list[Binding]] = field(default_factory=dict)
    stars: list[str] = field(default_factory=list)

    def add(self, name: str, binding: Binding) -> None:
        self.names.setdefault(name, []).append(binding)


def collect_bindings(statements: Iterable[ast.stmt], package: str, text: str) -> Bindings:
    """`text` is the scope's source: it shows what expressions and inner scopes rebind."""
    bindings = Bindings()
    _Collector(bindings, package).block(statements)
    if ":=" in text:
        for name in _WALRUS.findall(text[::-1]):
            bindings.add(name[::-1], OPAQUE)
    if "global " in text or "nonlocal " in text:
        for names in _DECLARED.findall(text):
            for name in names.split(","):
                bindings.add(name.strip(), OPAQUE)
    return bindings


def chain_of(node: ast.expr) -> tuple[str, ...]:
    """`a.b.c` as its names, and nothing for any other expression."""
    names = []
    while isinstance(node, ast.Attribute):
        names.append(node.attr)
        node = node.value
    return (node.id, *reversed(names)) if isinstance(node, ast.Name) else ()


def without_none(value: ast.expr) -> ast.expr:
    """`x` for `x if test else None`: nothing can be called on the other side."""
    if isinstance(value, ast.IfExp):
        for side, other in ((value.body, value.orelse), (value.orelse, value.body)):
            if isinstance(other, ast.Constant) and other.value is None:
                return side
    return value


def binding_for(value: ast.expr) -> Binding:
    value = without_none(value)
    if isinstance(value, ast.Constant) and value.value is None:
        return NONE
    chain = chain_of(value.func if isinstance(value, ast.Call) else value)
    return Assigned(chain, isinstance(value, ast.Call)) if chain else OPAQUE


def imported_by(node: ast.stmt, package: str) -> list[Imported]:
    if isinstance(node, ast.Import):
        return [Imported(alias.name, None) for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        module = absolute_module(node.module, node.level, package)
        return [Imported(module, alias.name) for alias in node.names]
    return []


def running_branches(node: ast.If) -> tuple[list[ast.stmt], list[ast.stmt]]:
    """The two branches, less one that only a type checker or `python -m` enters."""
    test, negated = node.test, False
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        test, negated = test.operand, True
    never = chain_of(test)[-1:] in (("TYPE_CHECKING",), ("MYPY",))
    if isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Eq):
        is_main = getattr(test.comparators[0], "value", None) == "__main__"
        never = is_main and chain_of(test.left) == ("__name__",)
    if not never:
        return node.body, node.orelse
    return (node.body, []) if negated else ([], node.orelse)


def inner_blocks(node: ast.stmt) -> Iterator[list[ast.stmt]]:
    """The blocks of a compound statement that run in the same scope."""
    if isinstance(node, ast.If):
        yield from running_branches(node)
    elif not isinstance(node, Definition):
        yield from (getattr(node, part, []) for part in ("body", "orelse", "finalbody"))
        for clause in getattr(node, "handlers", None) or getattr(node, "cases", ()):
            yield clause.body


def flattened(statements: Iterable[ast.stmt]) -> Iterator[ast.stmt]:
    for node in statements:
        yield node
        for block in inner_blocks(node):
            yield from flattened(block)


class _Collector:
    def __init__(self, bindings: Bindings, package: str, tried: tuple[Imported, ...] = ()) -> None:
        self.bindings = bindings
        self.package = package
        self.tried = tried

    def block(self, statements: Iterable[ast.stmt]) -> None:
        for node in statements:
            if isinstance(node, ast.ImportFrom):
                module = absolute_module(node.module, node.level, self.package)
                for alias in node.names:
                    if alias.name == "*":
                        self.bindings.stars.append(module)
                    else:
                        self._add(alias.asname or alias.name, Imported(module, alias.name))
            elif isinstance(node, Definition):
                if not any(chain_of(d)[-1:] == ("overload",) for d in node.decorator_list):
                    self._add(node.name, node)
            elif isinstance(node, ast.Assign):
                for target in node.targets:
                    self._assign(target, binding_for(node.value))
            elif isinstance(node, ast.Import):
                for alias in node.names:
                    module = alias.name if alias.asname else alias.name.partition(".")[0]
                    self._add(alias.asname or module, Imported(module, None))
            elif isinstance(node, ast.AnnAssign):
                if node.value is not None:
                    self._assign(node.target, binding_for(node.value))
            elif isinstance(node, ast.Try):
                self._try(node)
            elif not isinstance(node, ast.Expr | ast.Return):
                self._other(node)

    def _add(self, name: str, binding: Binding) -> None:
        self.bindings.add(name, Fallback(binding, self.tried) if self.tried else binding)

    def _assign(self, target: ast.AST, binding: Binding = OPAQUE) -> None:
        if isinstance(target, ast.Name):
            self._add(target.id, binding)
        elif isinstance(target, ast.Tuple | ast.List | ast.Starred):
            for part in ast.iter_child_nodes(target):
                self._assign(part)

    def _try(self, node: ast.Try) -> None:
        self.block([*node.body, *node.orelse, *node.finalbody])
        tried = tuple(one for inner in node.body for one in imported_by(inner, self.package))
        # Anything but an import may fail for reasons that can't be seen from here.
        simple = ast.Import | ast.ImportFrom | ast.Try
        plain = all(
            isinstance(inner, simple) or isinstance(getattr(inner, "value", None), ast.Constant)
            for inner in node.body
        )
        for handler in node.handlers:
            if handler.name:
                self._add(handler.name, OPAQUE)
            _Collector(self.bindings, self.package, tried if plain else ()).block(handler.body)

    def _other(self, node: ast.stmt) -> None:
        targets = [getattr(node, part, None) for part in ("target", "name")]
        targets += [item.optional_vars for item in getattr(node, "items", ())]
        for target in filter(None, [*targets, *getattr(node, "targets", ())]):
            self._assign(target)
        captures = [part for case in getattr(node, "cases", ()) for part in ast.walk(case.pattern)]
        for part in [*captures, *getattr(node, "handlers", ())]:
            if name := getattr(part, "name", None) or getattr(part, "rest", None):
                self._add(name, OPAQUE)
        for block in inner_blocks(node):
            self.block(block)
