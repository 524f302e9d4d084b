"""Keeps what a deployment compiled from one build to the next, so a patch edit compiles nothing.

Each kernel has a key of its own, so one that an edit has outdated can only miss.
"""

import contextlib
import hashlib
import json
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from bakeproof.dryrun.deployments import Deployment
from bakeproof.install.warm.copied_caches import places
from bakeproof.pyenv.environment import PythonEnv


def folder_for(cache: Path, python: PythonEnv, device: str, deployment: Deployment) -> Path:
    """Another model, flag or release starts anew, so that old kernels don't pile up in images."""
    inputs = [
        device,
        deployment.flags,
        sorted(deployment.env.items()),
        [file.read_bytes().hex() for file in sorted(deployment.folder.glob("config.json"))],
        sorted((one.name, one.version) for one in python.distributions),
        sorted({str(place) for place in places(python).values()}),
    ]
    return cache / hashlib.sha256(json.dumps(inputs).encode()).hexdigest()[:32]


@contextlib.contextmanager
def adding_to(folder: Path, targets: Sequence[Path]) -> Iterator[Path]:
    """Gives a place for new files. The targets get the earlier ones first, and these at the end.

    They enter the folder by one rename, so a build that is stopped leaves no half of a kernel.
    """
    folder.mkdir(exist_ok=True)
    batches = sorted(folder.glob("batch-*"))
    _lay_out(batches, targets)
    with tempfile.TemporaryDirectory(dir=folder) as draft:
        (new := Path(draft, "new")).mkdir()
        yield new
        if any(new.iterdir()):
            _lay_out([new.rename(folder / f"batch-{len(batches):04}")], targets)


def _lay_out(batches: Sequence[Path], targets: Sequence[Path]) -> None:
    for batch in batches:
        for target in targets:
            shutil.copytree(batch, target, dirs_exist_ok=True)
