"""The method resolution order of classes, worked out from their source."""

import ast

from bakeproof.check.rules.calls.bindings import chain_of
from bakeproof.check.rules.calls.values import Class, NameLookup, Standard

# Bases that add no member that matters here.
_EMPTY_BASES = frozenset({"builtins.object", "abc.ABC", "typing.Generic"})

# A Standard stands for a base whose members are unknown. UNKNOWN might be any class at all.
Ancestor = Class | Standard
UNKNOWN = Standard("?")


class Hierarchy:
    def __init__(self, lookup: NameLookup) -> None:
        self.lookup = lookup
        self._orders: dict[Class, tuple[Ancestor, ...]] = {}

    def order(self, cls: Class) -> tuple[Ancestor, ...]:
        """The method resolution order, as far as it is certain."""
        if cls not in self._orders:
            self._orders[cls] = (cls, UNKNOWN)  # so that a cycle ends
            if cls.whole is not None:
                self._orders[cls] = (cls, *self._inherited(cls, cls.whole))
        return self._orders[cls]

    def known_order(self, cls: Class) -> list[Class]:
        return [one for one in self.order(cls) if isinstance(one, Class)]

    def is_complete(self, cls: Class) -> bool:
        return all(isinstance(one, Class) for one in self.order(cls))

    def _inherited(self, cls: Class, node: ast.ClassDef) -> list[Ancestor]:
        orders: list[list[Ancestor]] = []
        for base in node.bases:
            named = base.value if isinstance(base, ast.Subscript) else base
            value = self.lookup.chain(cls.scope, chain_of(named))
            if isinstance(value, Class) and value is not cls:
                orders.append(list(self.order(value)))
            elif not isinstance(value, Standard):
                orders.append([UNKNOWN])
            elif value.name not in _EMPTY_BASES:
                orders.append([value])
        if len(orders) > 1 and any(UNKNOWN in order for order in orders):
            # It may derive from any of the others' ancestors, and so come before them.
            return list(dict.fromkeys([orders[0][0], UNKNOWN]))
        return _merged([*orders, [order[0] for order in orders]])


def _merged(orders: list[list[Ancestor]]) -> list[Ancestor]:
    """The C3 merge."""
    merged: list[Ancestor] = []
    while orders := [order for order in orders if order]:
        heads = (order[0] for order in orders)
        head = next((h for h in heads if not any(h in order[1:] for order in orders)), None)
        if head is None:
            return [*merged, UNKNOWN]
        merged.append(head)
        orders = [order[1:] if order[0] == head else order for order in orders]
    return merged
