"""Follows a name through imports, re-exports and assignments to what it stands for."""

import ast
import builtins
import dataclasses
import sys
import typing
from collections.abc import Sequence

from bakeproof.check.rules.calls.bindings import (
    NONE,
    Assigned,
    Binding,
    Fallback,
    Imported,
    chain_of,
)
from bakeproof.check.rules.calls.classes import Classes
from bakeproof.check.rules.calls.modules import STDLIB, Modules, PythonModule
from bakeproof.check.rules.calls.values import (
    Absent,
    Class,
    Function,
    Instance,
    Missing,
    Scope,
    Standard,
    Super,
    Value,
)

# Decorators after which a call still binds to the parameters as written.
_KEEP_SIGNATURE = frozenset(
    {"builtins.staticmethod", "builtins.classmethod", "abc.abstractmethod"}
    | {"typing.final", "typing.override", "typing.no_type_check", "typing.runtime_checkable"}
    | {"functools.cache", "functools.lru_cache", "functools.total_ordering"}
    | {"contextlib.contextmanager", "contextlib.asynccontextmanager", "dataclasses.dataclass"}
)
# These may be compiled into the interpreter, and so have no file. The listed ones never are.
_BUILT_IN = sys.stdlib_module_names - (
    {"aifc", "asynchat", "asyncore", "cgi", "cgitb", "chunk", "crypt", "distutils", "imghdr", "imp"}
    | {"lib2to3", "mailcap", "nntplib", "pipes", "smtpd", "sndhdr", "sunau", "telnetlib"}
    | {"tomllib", "uu", "xdrlib"}
)
_MODULE_ATTRIBUTES = frozenset(
    {*dir(type(sys)), "__builtins__", "__cached__", "__file__", "__loader__", "__name__"}
    | {"__package__", "__path__", "__spec__"}
)
# What the usual star imports from the standard library bind.
_STAR_NAMES = {module.__name__: frozenset(module.__all__) for module in (dataclasses, typing)}
_MAX_DEPTH = 40


class Resolver:
    def __init__(self, modules: Modules) -> None:
        self.modules = modules
        self.classes = Classes(self)
        self._scopes: dict[str, Scope | None] = {}
        self._attributes: dict[tuple[str, str], Value | None] = {}
        self._definitions: dict[tuple[str, int], Function | Class] = {}
        self._depth = 0

    def scope_of(self, module: PythonModule) -> Scope | None:
        if module.name not in self._scopes:
            self._scopes[module.name] = Scope(module, module.bindings) if module.bindings else None
        return self._scopes[module.name]

    def module(self, name: str) -> Value | None:
        top = name.partition(".")[0]
        if top == "typing_extensions":
            return Standard("typing")
        found = self.modules.deepest(name)
        if found is None:
            if top in _BUILT_IN or top.startswith("_"):
                return Standard(name)
            return Absent(top) if top.isidentifier() else None
        if found.package == STDLIB:
            return Standard(name)
        if found.name == name:
            return found
        child = name[len(found.name) + 1 :].partition(".")[0]
        return Missing(found, child, is_module=True) if self._lacks_module(found, child) else None

    def imported(self, imported: Imported) -> Value | None:
        module = self.module(imported.module)
        if imported.name in (None, "*") or isinstance(module, Missing | Absent):
            return module
        return self.attribute(module, imported.name or "")

    def lookup(self, scope: Scope, name: str) -> Value | None:
        while name not in scope.known and name not in scope.bindings.names and scope.parent:
            scope = scope.parent
        if name not in scope.known:
            scope.known[name] = None  # so that a cycle ends
            if self._depth < _MAX_DEPTH:
                self._depth += 1
                try:
                    scope.known[name] = self._value_in(scope, name)
                finally:
                    self._depth -= 1
        return scope.known[name]

    def chain(self, scope: Scope, names: Sequence[str]) -> Value | None:
        return self.descend(self.lookup(scope, names[0]), names[1:]) if names else None

    def descend(self, value: Value | None, names: Sequence[str]) -> Value | None:
        for name in names:
            if value is None or isinstance(value, Missing):
                break
            value = self.attribute(value, name)
        return value

    def evaluate(self, scope: Scope, node: ast.expr) -> Value | None:
        if isinstance(node, ast.Name):
            return self.lookup(scope, node.id)
        if isinstance(node, ast.Attribute):
            return self.descend(self.evaluate(scope, node.value), [node.attr])
        if isinstance(node, ast.Call):
            called = self.evaluate(scope, node.func)
            if isinstance(called, Standard) and called.name == "builtins.super" and scope.owner:
                own = not node.args or self.evaluate(scope, node.args[0]) is scope.owner
                return Super(scope.owner) if own else None
            return self.result_of(called)
        return None

    def result_of(self, called: Value | None) -> Value | None:
        is_plain = isinstance(called, Class) and self.classes.makes_own_instances(called)
        return Instance(called, exact=True) if is_plain and isinstance(called, Class) else None

    def attribute(self, value: Value | None, name: str) -> Value | None:
        if isinstance(value, PythonModule):
            key = (value.name, name)
            if key not in self._attributes:
                self._attributes[key] = None
                self._attributes[key] = self._module_attribute(value, name)
            return self._attributes[key]
        if isinstance(value, Standard):
            return Standard(f"{value.name}.{name}")
        if isinstance(value, Class | Instance | Super):
            return self.classes.attribute(value, name)
        return None

    def bound_value(self, scope: Scope, binding: Binding) -> Value | None:
        if isinstance(binding, Imported):
            return self.imported(binding)
        if isinstance(binding, Assigned):
            value = self.chain(scope, binding.chain)
            return self.result_of(value) if binding.called else value
        if isinstance(binding, str | Fallback):
            return None
        return self.defined(scope, binding)

    def defined(
        self,
        scope: Scope,
        node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef,
        owner: Class | None = None,
    ) -> Function | Class | None:
        """The definition, unless a decorator may have replaced it."""
        decorators = frozenset(self.standard_name(scope, d) for d in node.decorator_list)
        if not decorators <= _KEEP_SIGNATURE:
            return None
        if isinstance(node, ast.ClassDef):
            return self.class_at(scope, node)
        key = (scope.module.name, node.lineno)
        return self._definitions.setdefault(key, Function(scope, node, owner, decorators))

    def class_at(self, scope: Scope, node: ast.ClassDef) -> Class:
        """The class as written, whatever its decorators make of it."""
        found = self._definitions.setdefault((scope.module.name, -node.lineno), Class(scope, node))
        assert isinstance(found, Class)
        return found

    def standard_name(self, scope: Scope, node: ast.expr) -> str:
        """The standard library's name for a decorator or a base, or else an empty string."""
        if isinstance(node, ast.Call | ast.Subscript):
            node = node.func if isinstance(node, ast.Call) else node.value
        value = self.chain(scope, chain_of(node))
        return value.name if isinstance(value, Standard) else ""

    def _value_in(self, scope: Scope, name: str) -> Value | None:
        if name in scope.annotated and scope.parent:
            stated = self.chain(scope.parent, scope.annotated[name])
            return Instance(stated, exact=False) if isinstance(stated, Class) else None
        starred = self._from_stars(scope, name)
        bindings = scope.bindings.names.get(name, [])
        if not bindings and not starred:
            return Standard(f"builtins.{name}") if hasattr(builtins, name) else None
        values = starred + [self.bound_value(scope, one) for one in self._in_effect(bindings)]
        present = [value for value in values if not isinstance(value, Missing | Absent)]
        same = all(type(one) is type(present[0]) and one == present[0] for one in present)
        return present[0] if present and same else None

    def _in_effect(self, bindings: list[Binding]) -> list[Binding]:
        """Of `try: import ... except: ...`, the side that runs."""
        fallbacks = [one for one in bindings if isinstance(one, Fallback)]
        taken = [
            one.binding
            for one in fallbacks
            if any(isinstance(self.imported(tried), Missing | Absent) for tried in one.tried)
        ]
        skipped = {tried for one in fallbacks for tried in one.tried} if taken else set()
        others = [
            one
            for one in bindings
            if not isinstance(one, Fallback) and not (isinstance(one, Imported) and one in skipped)
        ]
        return [one for one in others + taken if one != NONE]

    def _from_stars(self, scope: Scope, name: str) -> list[Value | None]:
        """What each `from x import *` that may bind the name would give."""
        values: list[Value | None] = []
        for origin in scope.bindings.stars:
            module = self.module(origin)
            if isinstance(module, Missing | Absent):
                continue
            if isinstance(module, Standard) and origin in _STAR_NAMES:
                if name in _STAR_NAMES[origin]:
                    values.append(Standard(f"{origin}.{name}"))
            elif not isinstance(module, PythonModule):
                values.append(None)
            elif module.declared_all is None or name in module.declared_all:
                value = self.attribute(module, name)
                if not isinstance(value, Missing):
                    listed = module.declared_all is not None
                    by_default = "__all__" not in module.text and not name.startswith("_")
                    values.append(value if listed or by_default else None)
        return values

    def _module_attribute(self, module: PythonModule, name: str) -> Value | None:
        if self.modules.is_swapped(module):
            return None
        scope = self.scope_of(module)
        submodule = self.modules.get(f"{module.name}.{name}") if module.folders else None
        if scope is None:
            return submodule
        bindings = scope.bindings.names.get(name)
        if submodule and all(one == Imported(module.name, name) for one in bindings or ()):
            starred = self._from_stars(scope, name)
            return None if any(one not in (None, submodule) for one in starred) else submodule
        if bindings or self._from_stars(scope, name):
            return self.lookup(scope, name)
        if module.has_dynamic_names or name in _MODULE_ATTRIBUTES:
            return None
        if self.modules.gets_names_from_helper(module):
            return None
        if not _STAR_NAMES.keys().isdisjoint(scope.bindings.stars):
            return None  # the image's Python may have more of them than ours
        if module.folders and not self._lacks_module(module, name):
            return None
        return Missing(module, name)

    def _lacks_module(self, parent: PythonModule, name: str) -> bool:
        """Whether `parent.name`, which has no file, is certain not to import."""
        if parent.bindings is None or name in parent.bindings.names:
            return False
        ancestor: PythonModule | None = parent
        while ancestor:
            if ancestor.file and ancestor.alters_import_system:
                return False
            ancestor = self.modules.deepest(ancestor.name.rpartition(".")[0])
        # An empty top-level package that isn't named after its distribution is one that several
        # distributions fill, such as `nvidia` or `backports`.
        shared = "." not in parent.name and parent.package.startswith(f"{parent.name}-")
        return not (shared and not parent.bindings.names and bool(parent.folders))
