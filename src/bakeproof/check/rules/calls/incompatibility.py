"""What the inspection of a module turns up, before it is confirmed and grouped."""

from dataclasses import dataclass

from bakeproof.check.finding import Code
from bakeproof.check.rules.calls import codes
from bakeproof.check.rules.calls.modules import PythonModule
from bakeproof.check.rules.calls.values import Class

# The holder of modules that have no file.
MODULE_TABLE = "sys.modules"


@dataclass(frozen=True)
class Incompatibility:
    code: Code
    module: PythonModule  # where the faulty line is
    line: int
    target: PythonModule | None  # None for a package that is wholly absent
    # Completes "<package> ...". The same words for every line with the same cause.
    problem: str
    symptoms: tuple[str, ...]
    details: tuple[tuple[str, str], ...] = ()
    # (holder, attribute) pairs: code that assigns one of them may have mended the fault.
    patch_points: tuple[tuple[str, str], ...] = ()
    function: str = ""  # the one that the line is in
    # A method of a class whose subclass may be the real receiver, and define its own.
    inexact: tuple[Class, str] | None = None
    # For a failed import, the dotted name. A file that lacks several has one finding.
    lacks: str = ""
    absent: str = ""  # the top-level module, for a package that is wholly absent
    called_from: PythonModule | None = None  # for an override
    overridden: str = ""  # the base's method
    doubtful: bool = False  # the faulty line may never run

    @property
    def check(self) -> str:
        is_import = self.code in (codes.IMPORTED_NAME_MISSING, codes.IMPORTED_PACKAGE_MISSING)
        return "import" if is_import else "call"

    @property
    def place(self) -> str:
        return f"{self.module.name}:{self.line}"

    def __str__(self) -> str:
        return f"{self.code.name} at {self.module.file}:{self.line}"
