"""The constructors that `@dataclass` and `NamedTuple` write from a class's annotations."""

import ast
from typing import NamedTuple

from bakeproof.check.rules.calls.bindings import flattened
from bakeproof.check.rules.calls.hierarchy import Hierarchy
from bakeproof.check.rules.calls.signature import Signature
from bakeproof.check.rules.calls.values import Class, Standard


class _Field(NamedTuple):
    optional: bool
    keyword_only: bool
    in_init: bool


class _UncertainError(Exception):
    pass


def generated_signature(hierarchy: Hierarchy, cls: Class) -> tuple[bool, Signature | None]:
    """Whether the class has a generated constructor, and its signature if that is certain."""
    order = hierarchy.order(cls)
    try:
        if order[1:] == (Standard("typing.NamedTuple"),):
            return True, _signature(_own_fields(hierarchy, cls, {}))
        options = _dataclass_options(hierarchy, cls)
        if options is None or not options.get("init", True):
            return False, None
        if "__init__" in cls.body.bindings.names or not hierarchy.is_complete(cls):
            return True, None
        fields: dict[str, _Field] = {}
        for ancestor in reversed(hierarchy.known_order(cls)):
            if (options := _dataclass_options(hierarchy, ancestor)) is not None:
                fields.update(_own_fields(hierarchy, ancestor, options))
        return True, _signature(fields)
    except _UncertainError:
        return True, None


def _signature(fields: dict[str, _Field]) -> Signature:
    taken = {name: field for name, field in fields.items() if field.in_init}
    return Signature(
        positional=tuple(name for name, field in taken.items() if not field.keyword_only),
        keyword_only=tuple(name for name, field in taken.items() if field.keyword_only),
        optional=frozenset(name for name, field in taken.items() if field.optional),
    )


def _dataclass_options(hierarchy: Hierarchy, cls: Class) -> dict[str, object] | None:
    for decorator in cls.node.decorator_list:
        if hierarchy.lookup.standard_name(cls.scope, decorator) == "dataclasses.dataclass":
            return _flags(decorator) if isinstance(decorator, ast.Call) else {}
    return None


def _flags(call: ast.Call) -> dict[str, object]:
    flags: dict[str, object] = {}
    for keyword in call.keywords:
        if keyword.arg in ("init", "kw_only", None) and not isinstance(keyword.value, ast.Constant):
            raise _UncertainError
        flags[keyword.arg or ""] = getattr(keyword.value, "value", None)
    return flags


def _own_fields(hierarchy: Hierarchy, cls: Class, options: dict[str, object]) -> dict[str, _Field]:
    body = cls.whole.body if cls.whole else []
    annotated = [node for node in flattened(body) if isinstance(node, ast.AnnAssign)]
    if cls.whole is None or any(node not in body for node in annotated):
        raise _UncertainError
    fields = {}
    keyword_only = bool(options.get("kw_only"))
    for node in annotated:
        if not isinstance(node.target, ast.Name):
            continue
        name, annotation = node.target.id, ast.unparse(node.annotation)
        if name.startswith("__"):
            raise _UncertainError  # mangled
        if annotation.endswith("KW_ONLY"):
            keyword_only = True
        elif "ClassVar" in annotation.partition("[")[0]:
            fields[name] = _Field(True, False, in_init=False)
        elif isinstance(node.value, ast.Call):
            fields[name] = _field_from_call(hierarchy, cls, node.value, keyword_only)
        else:
            fields[name] = _Field(_has_default(hierarchy, cls, name), keyword_only, True)
    return fields


def _has_default(hierarchy: Hierarchy, cls: Class, name: str) -> bool:
    """Whether the class, or an ancestor that is certain, gives the name a value."""
    for ancestor in hierarchy.order(cls):
        if isinstance(ancestor, Standard) or ancestor.whole is None:
            return False
        if name in ancestor.body.bindings.names:
            return True
    return False


def _field_from_call(
    hierarchy: Hierarchy, cls: Class, call: ast.Call, keyword_only: bool
) -> _Field:
    if hierarchy.lookup.standard_name(cls.scope, call) != "dataclasses.field":
        if not isinstance(hierarchy.lookup.evaluate(cls.scope, call.func), Class | Standard):
            raise _UncertainError  # a helper that may return a field
        return _Field(True, keyword_only, True)
    flags = _flags(call)
    return _Field(
        "default" in flags or "default_factory" in flags,
        bool(flags.get("kw_only", keyword_only)),
        bool(flags.get("init", True)),
    )
