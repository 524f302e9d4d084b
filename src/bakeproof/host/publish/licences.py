"""Sums up the licences that the packages of an SPDX document declare."""

from collections import defaultdict
from typing import Any

UNKNOWN = "unknown"
_NO_ANSWER = (None, "", "NOASSERTION", "NONE")


def packages_by_licence(sbom: dict[str, Any]) -> dict[str, list[str]]:
    """`NAME VERSION` under each licence that it names, with the commonest licence first."""
    image = {
        link["relatedSpdxElement"]
        for link in sbom.get("relationships") or ()
        if link["relationshipType"] == "DESCRIBES"
    }
    found: dict[str, set[str]] = defaultdict(set)
    for package in sbom.get("packages") or ():
        if package["SPDXID"] not in image:
            for licence in _licences(package):
                found[licence].add(f"{package['name']} {package.get('versionInfo', '')}".strip())
    order = sorted(found, key=lambda licence: (-len(found[licence]), licence))
    return {licence: sorted(found[licence]) for licence in order}


def _licences(package: dict[str, Any]) -> list[str]:
    for key in ("licenseDeclared", "licenseConcluded"):
        if package.get(key) not in _NO_ANSWER:
            return _required_together(package[key])
    return [UNKNOWN]


def _required_together(expression: str) -> list[str]:
    """Splits at each outermost AND. A choice, `A OR B`, stays whole."""
    terms: list[list[str]] = [[]]
    depth = 0
    for word in expression.split():
        if depth == 0 and word == "OR":
            return [expression]
        if depth == 0 and word == "AND":
            terms.append([])
        else:
            terms[-1].append(word)
            depth += word.count("(") - word.count(")")
    parts = [" ".join(words) for words in terms]
    return [
        licence
        for part in parts
        for licence in (_required_together(part[1:-1]) if part.startswith("(") else [part])
    ]
