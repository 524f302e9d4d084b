"""What a rule is given: the subject, the options, and the work that rules share."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from bakeproof.check.image.subject import Subject
from bakeproof.check.options import Options
from bakeproof.check.probes.local import CannotProbe, LocalRunner
from bakeproof.check.probes.probe import Runner
from bakeproof.check.probes.session import driver_standins
from bakeproof.check.rules.native.survey import Survey


@dataclass
class Context:
    subject: Subject
    options: Options
    # Closed when the last rule has ended.
    cleanup: contextlib.ExitStack
    make_runner: Callable[[Subject], Runner] = LocalRunner

    @cached_property
    def survey(self) -> Survey:
        return Survey(self.subject)

    @cached_property
    def standins(self) -> str | None:
        """A folder of driver stand-ins, if the contract has host libraries. It fills `survey`."""
        return self.cleanup.enter_context(driver_standins(self.subject, self.survey))

    def new_runner(self) -> Runner:
        """A live rule's only way to run something. The gate reports CannotProbe as not checked."""
        if self.options.static:
            raise CannotProbe("--static runs nothing from the image")
        return self.make_runner(self.subject)
