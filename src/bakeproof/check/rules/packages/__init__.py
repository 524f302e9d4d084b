"""Installed distributions: their requirements, their metadata and their files. No code runs."""

from bakeproof.check.finding import Finding, Severity
from bakeproof.check.image.subject import Subject
from bakeproof.check.rules.packages.extensions import extension_findings
from bakeproof.check.rules.packages.files import file_findings
from bakeproof.check.rules.packages.metadata import metadata_findings
from bakeproof.check.rules.packages.requirements import requirement_findings
from bakeproof.check.rules.packages.shadowing import shadow_findings
from bakeproof.check.rules.packages.wanted import Wanted

_CHECKS = (
    requirement_findings,
    metadata_findings,
    file_findings,
    shadow_findings,
    extension_findings,
)


def check_packages(subject: Subject) -> list[Finding]:
    python = subject.python
    if python is None:
        return [
            Finding(
                "package",
                Severity.ERROR,
                requirement.name,
                f"the contract requires {requirement}, but the image has no Python 3",
                "put the Python that holds it on the image's PATH",
            )
            for requirement in subject.contract.distributions
        ]
    wanted = Wanted(subject, python)
    return [finding for check in _CHECKS for finding in check(python, wanted)]
