"""The trace that -v asks for: every module's `logging` output, on standard error."""

import logging

from bakeproof.core.escape import printable, redacted


class _OneLine(logging.Formatter):
    """A file name from an image must not move the cursor or forge a line."""

    def format(self, record: logging.LogRecord) -> str:
        return printable(redacted(f"{record.name}: {record.getMessage()}"))


def start_trace() -> None:
    """Forked processes inherit it."""
    handler = logging.StreamHandler()
    handler.setFormatter(_OneLine())
    logger = logging.getLogger("bakeproof")
    logger.handlers = [handler]
    logger.setLevel(logging.DEBUG)
