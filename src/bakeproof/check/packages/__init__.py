"""Installed distributions: their requirements, their metadata and their files. No code runs."""

from bakeproof.check.packages.extensions import extension_findings
from bakeproof.check.packages.files import file_findings
from bakeproof.check.packages.metadata import metadata_findings
from bakeproof.check.packages.requirements import requirement_findings
from bakeproof.check.packages.shadowing import shadow_findings
from bakeproof.check.packages.wanted import Wanted
from bakeproof.check.subject import Subject
from bakeproof.model.findings import Finding, Severity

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
