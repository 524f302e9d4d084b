"""Joins the results of a rule's parts."""

from collections.abc import Sequence

from bakeproof.check.rule import Result


def joined(results: Sequence[Result]) -> Result:
    return Result(
        findings=[one for result in results for one in result.findings],
        breakages=[one for result in results for one in result.breakages],
        passed=[one for result in results for one in result.passed],
        not_checked=list(dict.fromkeys(one for result in results for one in result.not_checked)),
    )
