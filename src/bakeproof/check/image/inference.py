"""Infers a contract from what is installed, for an image that has none."""

import logging

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from bakeproof.check.image.subject import Subject
from bakeproof.check.rules.native import default_host_libraries
from bakeproof.contract.model import Contract, split_command
from bakeproof.profiles.packages import COMPILERS, INSTALLERS
from bakeproof.profiles.stacks import stack_of
from bakeproof.pyenv.distribution import Distribution
from bakeproof.pyenv.environment import PythonEnv

log = logging.getLogger(__name__)


def infer_contract(subject: Subject) -> Contract:
    """Require the known stacks and whatever else was installed for its own sake."""
    python, drivers = subject.python, default_host_libraries(subject)
    if python is None:
        log.debug("the image has no Python, so the inferred contract requires no package")
        return Contract(host_libraries=drivers)
    known = {d.name: stack for d in python.distributions if (stack := stack_of(d.name))}
    others = [d for d in _top_distributions(python) if d.name not in known]
    log.debug("required, since a profile names them: %s", list(known))
    log.debug("required, since nothing else asks for them: %s", [d.name for d in others])
    imports: list[str] = []
    commands: list[str] = []
    probe_env: dict[str, str] = {}
    for name, stack in known.items():
        imports += stack.imports
        imports += [
            module
            for module, partner in stack.integrations.items()
            if python.distribution(partner) and python.find_module(module)
        ]
        distribution = python.distribution(name)
        programs = {entry.name for entry in distribution.entry_points} if distribution else set()
        commands += [line for line in stack.commands if split_command(line)[1][0] in programs]
        probe_env.update(stack.probe_env)
    imports += filter(None, map(_main_module, others))
    compiles = any(stack.compiles for stack in known.values())
    return Contract(
        distributions=_requirements(sorted([*known, *(d.name for d in others)])),
        imports=tuple(dict.fromkeys(imports)),
        commands=tuple(dict.fromkeys(commands)),
        jit=_compilers(python) if compiles else (),
        host_libraries=drivers,
        probe_env=probe_env,
    )


def _compilers(python: PythonEnv) -> tuple[str, ...]:
    names = []
    for compiler in COMPILERS.values():
        if not (compiler.inferred and python.distribution(compiler.distribution)):
            continue
        if instead := next(filter(python.distribution, compiler.needless_with), None):
            log.debug("%s's compiler is not required: %s is installed", compiler.title, instead)
        else:
            names.append(compiler.name)
    return tuple(names)


def _top_distributions(python: PythonEnv) -> list[Distribution]:
    """Those that nothing else asks for, even as an extra, and that pip or its like installed.

    apt and conda keep their own account of dependencies, which the metadata doesn't show.
    """
    wanted = {
        canonicalize_name(requirement.name)
        for distribution in python.distributions
        for requirement in distribution.requires
        if canonicalize_name(requirement.name) != distribution.name
    }
    return sorted(
        (
            distribution
            for distribution in python.distributions
            if distribution.name not in INSTALLERS and not _is_managed(distribution)
            if distribution.name not in wanted or distribution.editable
        ),
        key=lambda distribution: distribution.name,
    )


def _is_managed(distribution: Distribution) -> bool:
    by_system = distribution.site.startswith(("/usr/lib/", "/usr/lib64/"))
    installer = distribution.installer
    return installer in ("conda", "debian", "rpm") or (by_system and installer not in ("pip", "uv"))


def _main_module(distribution: Distribution) -> str | None:
    modules = [name for name in distribution.top_level if not name.startswith("_")]
    own = [name for name in modules if canonicalize_name(name) == distribution.name]
    return next(iter(own or (modules if len(modules) == 1 else ())), None)


def _requirements(names: list[str]) -> tuple[Requirement, ...]:
    requirements = []
    for name in names:
        try:
            requirements.append(Requirement(name))
        except InvalidRequirement:
            # Damaged metadata, which the package check reports.
            log.debug("%r is not required: it is not a valid name", name)
    return tuple(requirement for requirement in requirements if requirement.name in names)
