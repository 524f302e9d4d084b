"""Finds the parameters that a call's arguments end up at, through constructors and forwarders."""

from typing import NamedTuple

from bakeproof.check.rules.calls.forwarding import Forwarding
from bakeproof.check.rules.calls.generated_init import generated_signature
from bakeproof.check.rules.calls.hierarchy import UNKNOWN, Ancestor
from bakeproof.check.rules.calls.modules import PythonModule
from bakeproof.check.rules.calls.resolver import Resolver
from bakeproof.check.rules.calls.signature import Arguments, Mismatch, Signature
from bakeproof.check.rules.calls.values import Class, Function, Instance, Method, Standard, Value

# Base classes that hand a call on to `forward` in ways that their source doesn't show plainly.
_TORCH_MODULE = "torch.nn.modules.module.Module"
_TORCH_FUNCTION = "torch.autograd.function.Function"
_MAX_HOPS = 8


class Callee(NamedTuple):
    name: str
    signature: Signature
    module: PythonModule
    line: int
    # (holder, attribute) pairs: assigning to one of them elsewhere would replace the callee.
    patch_points: tuple[tuple[str, str], ...] = ()
    # Where its `**kwargs` go, less the keys that it takes out.
    onward: "Callee | None" = None
    taken_out: frozenset[str] = frozenset()

    def is_foreign_to(self, module: PythonModule) -> bool:
        """Whether another package has a say in what it takes."""
        return module.is_foreign(self.module) or bool(
            self.onward and self.onward.is_foreign_to(module)
        )

    def refusal(self, arguments: Arguments) -> "tuple[Callee, Mismatch] | None":
        """The function that refuses the arguments, which may be one that they are passed on to."""
        if mismatch := self.signature.mismatch(arguments):
            return self, mismatch
        callee, spare = self, arguments.keywords
        while callee.onward:
            used = {*callee.signature.by_name, *callee.taken_out}
            callee, spare = callee.onward, tuple(one for one in spare if one not in used)
        unknown = tuple(one for one in spare if one not in callee.signature.by_name)
        if unknown and not callee.signature.var_keyword:
            mismatch = callee.signature.mismatch(Arguments(0, unknown))
        return (callee, mismatch) if mismatch else None


class Callees:
    def __init__(self, resolver: Resolver) -> None:
        self.resolver = resolver
        self._classes = resolver.classes
        self._constructors: dict[Class, Callee | None] = {}

    def of(self, value: Value | None) -> Callee | None:
        if isinstance(value, Class):
            if value not in self._constructors:
                self._constructors[value] = self._constructor(value)
            return self._constructors[value]
        if isinstance(value, Instance):
            definer = self._classes.definer(value.cls, "__call__")
            is_module = isinstance(definer, Class) and definer.name == _TORCH_MODULE
            value = self._classes.attribute(value, "forward" if is_module else "__call__")
        if isinstance(value, Method):
            return self._method(value)
        if isinstance(value, Function) and value.signature:
            holder = value.owner.node.name if value.owner else value.module.name
            patch_points = ((holder, value.node.name),)
            return Callee(
                value.name, value.signature, value.module, value.node.lineno, patch_points
            )
        return None

    def inherited_initializer(self, cls: Class) -> Callee | None:
        """What `super().__init__` is. With none in sight, a mixin may yet supply one."""
        callee = self._first_defined(self._classes.order(cls)[1:], "__init__")
        if callee is None or self._classes.is_rewritten(cls):
            return None
        return callee._replace(patch_points=self._patch_points(cls, "__init__"))

    def _patch_points(self, cls: Class, name: str) -> tuple[tuple[str, str], ...]:
        return tuple((one.node.name, name) for one in self._classes.known_order(cls))

    def _method(self, method: Method, hops: int = 0) -> Callee | None:
        function, cls = method.function, method.receiver.cls
        signature = function.signature_as_method
        onward = function.forwards_to
        if function.name == f"{_TORCH_FUNCTION}.apply":
            own = (one for one in self._classes.known_order(cls) if one.module != function.module)
            gets_context = not any("setup_context" in one.text for one in own)
            onward = Forwarding("self", "forward", int(gets_context))
        if onward and hops < _MAX_HOPS and function.owner:
            receiver, name, extra = onward
            order = self._classes.order(cls)
            skip = order.index(function.owner) + 1 if receiver == "super" else 0
            definer = self._classes.definer(cls, name, skip)
            target = self._classes.member(definer, name) if isinstance(definer, Class) else None
            if not isinstance(target, Function) or self._classes.is_assigned(cls, name):
                return None
            callee = self._method(Method(target, method.receiver), hops + 1)
            rest = callee.signature.after(extra) if callee else None
            return callee._replace(signature=rest) if callee and rest else None
        if signature is None:
            return None
        patch_points = self._patch_points(cls, function.node.name)
        callee = Callee(
            function.name, signature, function.module, function.node.lineno, patch_points
        )
        return self._with_onward(callee, function, self._classes.order(cls), hops)

    def _with_onward(
        self, callee: Callee, function: Function, order: tuple[Ancestor, ...], hops: int
    ) -> Callee:
        """Adds the base's method to which `function` passes its spare keywords, if it does."""
        forwarding, name = function.forwards_keywords, function.node.name
        if forwarding is None or function.owner not in order or hops >= _MAX_HOPS:
            return callee
        rest = order[order.index(function.owner) + 1 :]
        if forwarding.base:
            base = self.resolver.chain(function.scope, forwarding.base)
            if not (isinstance(base, Class) and base in rest):
                return callee
            rest = rest[rest.index(base) :]
        onward = self._first_defined(rest, name, hops + 1)
        if onward and name != "__init__":
            onward = onward._replace(name=f"{onward.name}.{name}")
        return callee._replace(onward=onward, taken_out=forwarding.taken_out)

    def _constructor(self, cls: Class) -> Callee | None:
        classes = self._classes
        order, known = classes.order(cls), classes.known_order(cls)
        if UNKNOWN in order or classes.is_rewritten(cls) or classes.has_custom_construction(cls):
            return None
        name = "__init__" if classes.makes_own_instances(cls) else "__new__"
        callee = self._first_defined(order, name)
        has_none = not any(
            name in one.body.bindings.names or generated_signature(self._classes, one)[0]
            for one in known
        )
        if has_none and classes.is_complete(cls):
            callee = Callee(known[-1].name, Signature(), known[-1].module, known[-1].node.lineno)
        patch_points = (*self._patch_points(cls, name), (cls.module.name, cls.node.name))
        return callee._replace(patch_points=patch_points) if callee else None

    def _first_defined(
        self, order: tuple[Ancestor, ...], name: str, hops: int = 0
    ) -> Callee | None:
        for ancestor in order:
            if isinstance(ancestor, Standard) or ancestor.whole is None:
                return None
            generated, signature = generated_signature(self._classes, ancestor)
            line = ancestor.node.lineno
            if not (generated and name == "__init__"):
                if name not in ancestor.body.bindings.names:
                    continue
                function = self._classes.member(ancestor, name)
                if not isinstance(function, Function) or function.signature is None:
                    return None
                if function.forwards_to == ("super", name, 0):
                    continue
                signature, line = function.signature.after(1), function.node.lineno
                if signature and "builtins.staticmethod" not in function.decorators:
                    callee = Callee(ancestor.name, signature, ancestor.module, line)
                    return self._with_onward(callee, function, order, hops)
            return Callee(ancestor.name, signature, ancestor.module, line) if signature else None
        return None
