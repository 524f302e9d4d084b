"""Runs the package and call checks on an environment from support.dists."""

from packaging.requirements import Requirement

from bakeproof.check.finding import Severity
from bakeproof.check.image.subject import Subject
from bakeproof.check.rules.calls import check_calls
from bakeproof.check.rules.packages import check_packages
from bakeproof.contract.model import Contract
from bakeproof.core.rootfs import Root
from bakeproof.pyenv.environment import PythonEnv


def subject_in(root, env, *distributions, **contract):
    root = Root(root)
    required = tuple(map(Requirement, distributions))
    python = PythonEnv.discover(root, env)
    return Subject(root, env, python, Contract(distributions=required, **contract))


def findings_in(root, env, *distributions, **contract):
    subject = subject_in(root, env, *distributions, **contract)
    return [*check_packages(subject), *check_calls(subject).findings]


def findings(venv, *distributions, **contract):
    return findings_in("/", venv.env, *distributions, **contract)


def errors(found):
    return [finding for finding in found if finding.severity is Severity.ERROR]


def sole_error(found):
    assert [finding.severity for finding in found] == [Severity.ERROR], found
    return found[0]


def sole_warning(found):
    assert [finding.severity for finding in found] == [Severity.WARNING], found
    return found[0]


def host_and_plugin(venv, host, plugin):
    """Install the two. Text alone is the package's `api` or `use` module."""
    host = {"api.py": host} if isinstance(host, str) else host
    plugin = {"use.py": plugin} if isinstance(plugin, str) else plugin
    for name, files, requires in (("host", host, []), ("plugin", plugin, ["host"])):
        inside = {f"{name}/{path}": text for path, text in {"__init__.py": "", **files}.items()}
        venv.install(name, "2.0", inside, requires=requires)
    return venv


RUN_PLUGIN = "import plugin.use as use; getattr(use, 'main', int)()"
