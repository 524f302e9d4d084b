"""A folder that a package writes to, and how the environment moves it."""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Cache:
    purpose: str
    # Each variable with the subfolder that the package adds to it. The first that is set wins.
    variables: tuple[tuple[str, str], ...]
    under_home: str

    def locate(self, env: Mapping[str, str], home: str) -> tuple[str, str]:
        """The folder, and the variable that chose it."""
        for variable, subfolder in self.variables:
            if value := env.get(variable):
                if value.startswith("~/"):
                    value = home + value[1:]
                return posixpath.normpath(posixpath.join(value, subfolder)), variable
        return posixpath.join(home, self.under_home), "HOME"
