"""Whether a call's arguments bind to a function's parameters, by Python's rules."""

import ast
from dataclasses import dataclass, replace
from typing import NamedTuple


class Arguments(NamedTuple):
    positional: int
    keywords: tuple[str, ...] = ()
    more_keywords: bool = False  # the call also passes **mapping


class Mismatch(NamedTuple):
    text: str
    symptoms: tuple[str, ...]  # words of the TypeError


@dataclass(frozen=True)
class Signature:
    positional: tuple[str, ...] = ()
    positional_only: int = 0
    keyword_only: tuple[str, ...] = ()
    optional: frozenset[str] = frozenset()
    var_positional: bool = False
    var_keyword: bool = False

    @classmethod
    def of(cls, args: ast.arguments) -> "Signature":
        positional = tuple(arg.arg for arg in (*args.posonlyargs, *args.args))
        defaults = zip(args.kwonlyargs, args.kw_defaults, strict=True)
        optional = [arg.arg for arg, default in defaults if default]
        optional += positional[len(positional) - len(args.defaults) :]
        return cls(
            positional,
            len(args.posonlyargs),
            tuple(arg.arg for arg in args.kwonlyargs),
            frozenset(optional),
            args.vararg is not None,
            args.kwarg is not None,
        )

    def after(self, count: int) -> "Signature | None":
        """What is left once the first parameters are filled, as an instance fills `self`."""
        if count > len(self.positional) and not self.var_positional:
            return None
        only = max(self.positional_only - count, 0)
        return replace(self, positional=self.positional[count:], positional_only=only)

    @property
    def required(self) -> list[str]:
        return [name for name in self.positional + self.keyword_only if name not in self.optional]

    @property
    def by_name(self) -> tuple[str, ...]:
        return self.positional[self.positional_only :] + self.keyword_only

    @property
    def takes_anything(self) -> bool:
        return self.var_positional and self.var_keyword and not self.positional + self.keyword_only

    def mismatch(self, arguments: Arguments) -> Mismatch | None:
        given, most = arguments.positional, len(self.positional)
        filled = set(self.positional[:given])
        by_name = self.by_name
        for keyword in arguments.keywords:
            if keyword not in by_name:
                if not self.var_keyword:
                    symptoms: tuple[str, ...] = (
                        f"argument '{keyword}'",
                        f"keyword arguments: '{keyword}'",
                    )
                    return Mismatch(f"it takes no argument '{keyword}'", symptoms)
            elif keyword in filled:
                return Mismatch(f"it gets '{keyword}' twice", (f"values for argument '{keyword}'",))
            else:
                filled.add(keyword)
        if given > most and not self.var_positional:
            takes = "1 positional argument" if most == 1 else f"{most} positional arguments"
            symptoms = ("were given", "was given", "takes no arguments")
            return Mismatch(f"it takes {takes} and is given {given}", symptoms)
        missing = [name for name in self.required if name not in filled]
        if arguments.more_keywords:
            missing = [name for name in missing if name not in by_name]
        if missing:
            names = ", ".join(f"'{name}'" for name in missing)
            return Mismatch(f"it needs {names}, not given", (f": '{missing[0]}'",))
        return None

    def covers(self, other: "Signature") -> bool:
        """Whether the shortest and the longest calls that `other` takes bind here too."""
        count = len(other.positional)
        needed = tuple(name for name in other.required if name in other.keyword_only)
        calls = (
            Arguments(len(other.required) - len(needed), needed),
            Arguments(count, other.keyword_only),
            Arguments(other.positional_only, other.by_name),
        )
        return not any(map(self.mismatch, calls))

    def __str__(self) -> str:
        def shown(names: tuple[str, ...]) -> list[str]:
            return [f"{name}=..." if name in self.optional else name for name in names]

        parts = shown(self.positional)
        if self.positional_only:
            parts.insert(self.positional_only, "/")
        if self.var_positional or self.keyword_only:
            parts.append("*args" if self.var_positional else "*")
        parts += shown(self.keyword_only)
        if self.var_keyword:
            parts.append("**kwargs")
        return f"({', '.join(parts)})"


def arguments_of(call: ast.Call) -> Arguments | None:
    """None for a call with *args, whose length is unknown."""
    if any(isinstance(argument, ast.Starred) for argument in call.args):
        return None
    keywords = tuple(keyword.arg for keyword in call.keywords if keyword.arg)
    return Arguments(len(call.args), keywords, len(keywords) < len(call.keywords))
