"""Libraries as the loader sees them: checks `library`, `symbol`, `runpath`, `driver`, `toolkit`.

Nothing from the image runs. `survey` loads each file in a model of the loader (`search`,
`process`, `binding`), `relevance` weighs the faults against the contract, and `load_findings`,
`drivers` and `hazards` word them.

The model can't see a library that compiled code opens with dlopen, which branch of a Python module
runs, or an ABI break that keeps every name.
"""

from pathlib import Path

from bakeproof.check.finding import Finding
from bakeproof.check.image.subject import Subject
from bakeproof.check.rules.native import drivers, hazards
from bakeproof.check.rules.native.codes import CODES
from bakeproof.check.rules.native.inventory import Inventory
from bakeproof.check.rules.native.load_findings import LoadFindings
from bakeproof.check.rules.native.survey import Survey

__all__ = ["CODES", "check_native", "default_host_libraries", "write_driver_standins"]


def check_native(
    subject: Subject, survey: Survey | None = None, is_inferred: bool = False
) -> list[Finding]:
    survey = survey or Survey(subject)
    return [
        *LoadFindings(survey, is_inferred).findings(),
        *drivers.shadowing(survey),
        *hazards.toolkit_mixes(survey),
        *hazards.unsafe_run_paths(survey),
        *hazards.loader_settings(survey),
    ]


def write_driver_standins(
    subject: Subject, directory: Path, survey: Survey | None = None
) -> list[Path]:
    """Write a stand-in for each of the contract's host libraries. Its functions all fail."""
    if not subject.contract.host_libraries:
        return []
    return drivers.write_standins(survey or Survey(subject), directory)


def default_host_libraries(subject: Subject) -> tuple[str, ...]:
    """The host libraries for a contract that is inferred."""
    return drivers.known_host_libraries(Inventory(subject))
