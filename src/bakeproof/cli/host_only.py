"""The copy of bakeproof in an image lacks the parts that talk to Docker."""

import contextlib
from collections.abc import Iterator

from bakeproof.core.errors import BakeproofError


@contextlib.contextmanager
def host_only(command: str) -> Iterator[None]:
    """Put the imports of such parts inside it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise BakeproofError(
            f"`bakeproof {command}` needs {error.name}, which this copy of bakeproof lacks",
            fix="run it on the build host, where bakeproof is installed in full",
        ) from error
