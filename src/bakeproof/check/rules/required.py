"""Whether the files and modules that the contract names are there."""

import posixpath
import sys

from bakeproof.check.finding import Finding, Severity
from bakeproof.check.image.subject import Subject
from bakeproof.core.text import nearest
from bakeproof.pyenv.environment import PythonEnv

_MAX_SOURCE_BYTES = 1 << 20


def check_files(subject: Subject) -> list[Finding]:
    return [_missing_file(subject, p) for p in subject.contract.files if not subject.root.exists(p)]


def _missing_file(subject: Subject, path: str) -> Finding:
    folder, name = posixpath.split(path)
    details: tuple[tuple[str, str], ...] = ()
    if target := subject.root.readlink(path):
        details = (("it links to", f"{target}, which leads nowhere"),)
    elif similar := nearest(name, subject.root.listdir(folder)):
        details = (("similar", posixpath.join(folder, similar)),)
    return Finding(
        "files",
        Severity.ERROR,
        path,
        f"required file {path} is missing",
        "see whether the step that writes it failed, or correct `files` in the contract",
        details=details,
    )


def check_modules(subject: Subject) -> list[Finding]:
    """The required imports that are sure to fail. It stands in for the live probes."""
    findings = []
    for module in subject.contract.imports:
        if subject.python is None:
            cause, hint = "no Python 3 is on PATH", "put its folder on PATH with ENV"
        elif module_is_absent(subject, subject.python, module):
            cause, hint = f"No module named '{module}'", "install the package that provides it"
        else:
            continue
        message = f"import {module} fails: {cause}"
        findings.append(Finding("import", Severity.ERROR, module, message, hint, symptoms=(cause,)))
    return findings


def module_is_absent(subject: Subject, python: PythonEnv, module: str) -> bool:
    """False where the module might be built in, or made by its parent as that runs."""
    top = module.partition(".")[0]
    if python.find_module(module) or top in sys.stdlib_module_names:
        return False
    if is_in_workdir(subject, top):
        return False
    parent = module
    while "." in parent:
        parent = parent.rpartition(".")[0]
        if (found := python.modules.locate(parent)) is None:
            continue
        if found.file is None:
            return True
        source = subject.root.read_bytes(found.file, _MAX_SOURCE_BYTES)
        is_dynamic = source is None or any(
            word in source for word in (b"sys.modules", b"__path__", b"meta_path")
        )
        return found.file.endswith(".py") and not is_dynamic
    return True


def is_in_workdir(subject: Subject, top: str) -> bool:
    """Whether a module is not installed, but lies where `python -m` would find it."""
    if subject.python is not None and subject.python.find_module(top):
        return False
    return any(subject.root.exists(subject.absolute(name)) for name in (top, f"{top}.py"))
