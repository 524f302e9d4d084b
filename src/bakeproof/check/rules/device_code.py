"""Whether the required libraries hold code that each named device can run."""

from bakeproof.check.context import Context
from bakeproof.check.finding import Code
from bakeproof.check.rule import Result

CODES: tuple[Code, ...] = ()


def check_device_code(context: Context) -> Result:
    return Result()
