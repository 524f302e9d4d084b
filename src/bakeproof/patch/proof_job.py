"""One run of a proof in a throw-away container, whose package it first alters as asked."""

import json
import os
import shutil
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path

from bakeproof.contract.model import expanded
from bakeproof.core.errors import BakeproofError
from bakeproof.core.rootfs import Root
from bakeproof.patch import edits
from bakeproof.patch.bytecode import plan_bytecode
from bakeproof.patch.history import read_history
from bakeproof.patch.package import File, Package
from bakeproof.patch.proof import BROKEN, Run, run_proof
from bakeproof.patch.transaction import transaction
from bakeproof.patch.writes import Writes
from bakeproof.pyenv.environment import PythonEnv

# Where the host puts everything that a job needs.
FOLDER = "/.bakeproof-proof"
JOB_FILE = f"{FOLDER}/job.json"
PROOFS = f"{FOLDER}/proofs"
RELEASE = f"{FOLDER}/release"
STANDINS = f"{FOLDER}/standins"


@dataclass(frozen=True)
class Job:
    distribution: str
    proof: str
    fails_with: str
    timeout: float
    env: dict[str, str] = field(default_factory=dict)
    # Take out this patch and those after it.
    before: str | None = None
    # Or lay the files in RELEASE over the package, and then these; None deletes one.
    release_changes: dict[str, str | None] | None = None


def is_native(name: str) -> bool:
    return name.endswith(".so") or ".so." in name


def _package(name: str) -> Package:
    python = PythonEnv.discover(Root("/"), os.environ, sys.executable)
    distribution = python.distribution(name) if python else None
    if python is None or distribution is None:
        raise BakeproofError(f"{name} isn't installed for {sys.executable}")
    return Package(python, distribution)


def _write(package: Package) -> None:
    writes = Writes()
    writes.add_package(package, (), plan_bytecode(package))
    with transaction() as files:
        writes.carry_out(package.root, files)


def _take_out(package: Package, patch: str) -> None:
    history = read_history(package.root, package.distribution) or ()
    names = [step.key for step in history]
    if patch not in names:
        raise BakeproofError(f"{package} was installed again after {patch} was applied")
    edits.undo(package, history, names.index(patch))
    _write(package)


def _lay_release_over(package: Package) -> None:
    """Compiled libraries stay the image's own, since those fit its torch and its Python."""
    for source in Path(RELEASE).iterdir():
        target = Path(package.location, source.name)
        if source.name.endswith(".dist-info"):
            for name in ("METADATA", "entry_points.txt"):
                if (source / name).is_file():
                    _move(source / name, Path(package.distribution.metadata_dir, name))
            continue
        for folder, _, names in os.walk(target, topdown=False):
            for name in names:
                if not is_native(name):
                    os.unlink(os.path.join(folder, name))
            if not os.listdir(folder):
                os.rmdir(folder)
        for file in [source] if source.is_file() else [*filter(Path.is_file, source.rglob("*"))]:
            _move(file, Path(package.location, file.relative_to(RELEASE)))


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    shutil.move(source, target)


def _run(job: Job) -> Run:
    if job.before:
        _take_out(_package(job.distribution), job.before)
    if job.release_changes is not None:
        _lay_release_over(_package(job.distribution))
        package = _package(job.distribution)
        for name, text in job.release_changes.items():
            package.write(name, None if text is None else File(text))
        _write(package)
    env = {**os.environ, **expanded(job.env, os.environ)}
    if os.path.isdir(STANDINS):
        env["LD_LIBRARY_PATH"] = ":".join(filter(None, [env.get("LD_LIBRARY_PATH"), STANDINS]))
    return run_proof(sys.executable, Path(PROOFS, job.proof), job.fails_with, env, job.timeout)


def main() -> int:
    # As the container's first process, this one must reap whatever the proof leaves behind.
    if os.getpid() == 1 and (worker := os.fork()):
        while (ended := os.wait())[0] != worker:
            pass
        return os.waitstatus_to_exitcode(ended[1])
    try:
        run = _run(Job(**json.loads(Path(JOB_FILE).read_text())))
    except BakeproofError as error:
        run = Run(BROKEN, error.message)
    print(json.dumps(asdict(run)))
    return 0
