"""Metadata that is doubled, damaged, or points to a checkout that is gone."""

from collections.abc import Iterator

from packaging.utils import canonicalize_version

from bakeproof.check.finding import Finding, Severity
from bakeproof.check.rules.packages.wanted import Wanted
from bakeproof.pyenv.distribution import Distribution
from bakeproof.pyenv.environment import PythonEnv


def metadata_findings(python: PythonEnv, wanted: Wanted) -> Iterator[Finding]:
    for found in python.distributions:
        for problem, hint, severity in _problems(found, python, wanted.severity(found)):
            message = f"{found.name} {problem}"
            yield Finding(
                "package", severity, found.metadata_dir, message, hint, wanted.chain(found)
            )


def reinstall(found: Distribution) -> str:
    return f"pip install --force-reinstall --no-deps {found.name}=={found.version}"


def doubles(found: Distribution, python: PythonEnv) -> list[Distribution]:
    """The metadata of other versions in the same folder."""
    version = canonicalize_version(found.version)
    return [
        other
        for other in python.copies[found.name]
        if other.site == found.site and canonicalize_version(other.version) != version
    ]


def _problems(
    found: Distribution, python: PythonEnv, severity: Severity
) -> Iterator[tuple[str, str, Severity]]:
    if others := doubles(found, python):
        versions = " and ".join(sorted({one.version for one in (found, *others)}))
        hint = "one was installed over the other: remove both, and install the right one once"
        yield f"has metadata for {versions} at once", hint, severity
    if not found.has_metadata:
        yield "has no readable name and version in its metadata", reinstall(found), severity
    elif found.record.damaged_lines:
        problem = f"has a damaged RECORD, from line {found.record.damaged_lines[0]}"
        yield problem, reinstall(found), Severity.WARNING
    if found.editable:
        dangling = python.import_path.dangling
        for target in [path for pth in found.pth_files for path in dangling.get(pth, ())][:1]:
            hint = "copy the checkout into the image too, or install it without --editable"
            yield f"is an editable install of {target}, which isn't there", hint, severity
