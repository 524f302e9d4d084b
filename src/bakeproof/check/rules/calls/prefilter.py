"""A quick text search for the words that make a module, a class or a function worth parsing.

It may pick too much, which costs time. What it leaves out is never inspected.
"""

import re
from collections.abc import Iterator
from functools import cached_property, lru_cache

from bakeproof.check.rules.calls.bindings import Imported
from bakeproof.check.rules.calls.callees import Callees
from bakeproof.check.rules.calls.cross_package import CrossPackageNames
from bakeproof.check.rules.calls.modules import PythonModule
from bakeproof.check.rules.calls.values import Class, Function, Instance, Method, Missing, Value

# Searched in reversed text, where the bracket comes first: that is ten times quicker.
_CALLED = re.compile(r"\(([\w.]+)")
_FIELD = re.compile(
    r"self\.(\w+)(?::[^=\n]+)? = \(?\s*(?:None\s+if[^\n]*?\s+else\s+)?([\w.]+)[(\s]"
)
_ALIASED = re.compile(r"= ([A-Za-z_][\w.]*)\n")
_ANNOTATION = re.compile(r": ((?:\w+\.)*[A-Z]\w*)[,) \n]")
_INHERITED = re.compile(r"(self|cls|super\([\w., ]*\))\.(\w+)\(")


class Prefilter:
    def __init__(self, callees: Callees, module: PythonModule) -> None:
        self._callees = callees
        self._resolver = callees.resolver
        self.module = module
        self._origins: dict[str, list[Imported | str]] = {}
        # The names of the classes that derive from another package's.
        self.subclasses: set[str] = set()
        self.words: set[str] = set()

    def look_for_imports(self) -> None:
        for imported in {mention.imported for mention in self.module.mentions}:
            home = self._resolver.modules.deepest(imported.module)
            is_foreign = home and (self.module.is_foreign(home) or home.file is None)
            if is_foreign and isinstance(self._resolver.imported(imported), Missing):
                name = imported.name
                self.words.add(name if name and name != "*" else imported.module)

    def look_for_calls(self, cross_package: CrossPackageNames) -> None:
        module = self.module
        self._origins = origins = cross_package.origins(module)
        candidates = {
            name for name in origins if cross_package.may_reach_other_package(module, name)
        }
        if not candidates:
            return
        for chain in self._called.union(_ALIASED.findall(module.text)):
            is_candidate = chain.partition(".")[0] in candidates or "*" in candidates
            if (
                is_candidate
                and cross_package.reaches_other_package(module, chain)
                and self._is_notable(chain)
            ):
                self.words.add(chain)
        for stated in set(_ANNOTATION.findall(module.text)):
            if stated.partition(".")[0] in candidates and cross_package.reaches_other_package(
                module, stated
            ):
                self.words.update(self._calls_on_parameters(stated))
        for name in candidates:
            for source in origins[name]:
                if isinstance(source, Imported):
                    self.words.update(self._missing_attributes(name, source))
                elif f"class {name}" in module.text:
                    self.subclasses.add(name)

    def words_in(self, cls: Class) -> set[str]:
        """The further words that matter inside one class."""
        classes, text = self._resolver.classes, cls.text
        words = {f"self.{name}" for name, made in _FIELD.findall(text) if made in self.words}
        for receiver, name in (
            set(_INHERITED.findall(text)) if cls.node.name in self.subclasses else ()
        ):
            if name == "__init__":
                callee = self._callees.inherited_initializer(cls)
                is_picky = callee and (callee.onward or not callee.signature.takes_anything)
                if callee and is_picky and callee.is_foreign_to(self.module):
                    words.add(").__init__(")
            else:
                definer = classes.definer(cls, name, skip=receiver.startswith("super"))
                if isinstance(definer, Class) and self.module.is_foreign(definer.module):
                    words.add(f"{receiver}.{name}(")
        return words

    def _calls_on_parameters(self, stated: str) -> Iterator[str]:
        """The notable calls on the parameters that have this annotation."""
        parameters = {name[::-1] for name in _names_before(f": {stated}").findall(self._reversed)}
        for chain in self._called:
            parameter, dot, rest = chain.partition(".")
            if dot and parameter in parameters and self._is_notable(f"{stated}.{rest}"):
                yield chain

    @cached_property
    def _reversed(self) -> str:
        return self.module.text[::-1]

    @cached_property
    def _called(self) -> set[str]:
        return {chain[::-1] for chain in set(_CALLED.findall(self._reversed))}

    @cached_property
    def _methods(self) -> set[str]:
        return {chain.rpartition(".")[2] for chain in self._called if "." in chain}

    def _missing_attributes(self, bound_as: str, imported: Imported) -> Iterator[str]:
        home = self._resolver.modules.loaded_by(imported)
        if home is None or not (self.module.is_foreign(home) or home.file is None):
            return
        if isinstance(self._resolver.imported(imported), PythonModule):
            for chain in set(_attribute_chains(bound_as).findall(self.module.text)):
                if isinstance(self._values(chain)[0], Missing):
                    yield chain

    def _values(self, chain: str) -> list[Value | None]:
        """What the chain may be, in one function or another."""
        first, *rest = chain.split(".")
        sources = self._origins.get(first, ())
        roots = [self._resolver.imported(one) for one in sources if isinstance(one, Imported)]
        if not roots and (scope := self._resolver.scope_of(self.module)):
            roots = [self._resolver.lookup(scope, first)]
        return [self._resolver.descend(root, rest) for root in roots] or [None]

    def _is_notable(self, chain: str) -> bool:
        for value in self._values(chain):
            if isinstance(value, Method) and self.module.is_foreign(value.receiver.cls.module):
                return True
            if isinstance(value, Method | Instance | Missing):
                value = value[0]  # its function, its class, or what lacks the name
            if isinstance(value, Class):
                if self._has_foreign_members(value):
                    return True
            elif isinstance(value, Function) and self.module.is_foreign(value.module):
                return True
        return False

    def _has_foreign_members(self, cls: Class) -> bool:
        """Whether another package supplies its constructor, or a method called in this file."""
        classes, is_foreign = self._resolver.classes, self.module.is_foreign
        foreign = [one for one in classes.known_order(cls) if is_foreign(one.module)]
        if not foreign or foreign[0] is cls:
            return bool(foreign)
        constructor = self._callees.of(cls)
        if (constructor and constructor.is_foreign_to(self.module)) or classes.unimplemented(cls):
            return True
        names = {name for one in foreign for name in one.body.bindings.names}
        used = (classes.attribute(cls, name) for name in names & (self._methods | {"__call__"}))
        functions = (one.function if isinstance(one, Method) else one for one in used)
        return any(
            isinstance(one, Function) and (is_foreign(one.module) or one.forwards_keywords)
            for one in functions
        )


@lru_cache(maxsize=1024)
def _attribute_chains(root: str) -> re.Pattern[str]:
    return re.compile(rf"{re.escape(root)}(?:\.\w+)+")


@lru_cache(maxsize=1024)
def _names_before(text: str) -> re.Pattern[str]:
    return re.compile(rf"{re.escape(text[::-1])}(\w+)")
