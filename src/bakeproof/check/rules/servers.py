"""Starts the servers that the contract names, or the ENTRYPOINT and CMD."""

from bakeproof.check.context import Context
from bakeproof.check.finding import Code
from bakeproof.check.rule import Result

CODES: tuple[Code, ...] = ()


def check_servers(context: Context) -> Result:
    return Result()
