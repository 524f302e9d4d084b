"""Finds the profile of any part of a serving stack, engine or package, by its name."""

from fnmatch import fnmatchcase

from bakeproof.profiles.engines import ENGINES
from bakeproof.profiles.packages import PACKAGES, Package


def stack_of(name: str) -> Package | None:
    """`name` is a distribution's canonical name."""
    for package in (*ENGINES, *PACKAGES):
        if any(fnmatchcase(name, glob) for glob in package.names):
            return package
    return None
