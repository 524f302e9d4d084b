"""Prints the doctor's answer."""

import json
from dataclasses import asdict

from bakeproof.core.text import printable
from bakeproof.doctor.result import Result, Status


def count(results: list[Result], status: Status) -> int:
    return sum(result.status is status for result in results)


def as_json(results: list[Result]) -> str:
    document = {
        "schema": 1,
        "errors": count(results, Status.ERROR),
        "warnings": count(results, Status.WARNING),
        "checks": [{**asdict(result), "status": result.status.value} for result in results],
    }
    return json.dumps(document, indent=2)


def as_text(results: list[Result]) -> str:
    width = max((len(result.check) for result in results), default=0)
    lines = []
    for result in results:
        source = f"({result.source})" if result.subject and result.source else result.source
        about = " ".join(filter(None, (result.subject, source)))
        text = f"{about}: {result.message}" if about else result.message
        lines.append(f"{result.status.value:<7}  {result.check:<{width}}  {text}")
        if result.hint:
            lines.append(f"{'':<7}  {'fix':>{width}}  {result.hint}")
    totals = [(count(results, status), status.value) for status in (Status.ERROR, Status.WARNING)]
    summary = ", ".join(f"{number} {word}{'' if number == 1 else 's'}" for number, word in totals)
    return "\n".join([*map(printable, lines), "", summary])
