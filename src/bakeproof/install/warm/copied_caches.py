"""Takes the kernels that a dry run left in the caches of `bakeproof_copied_caches`."""

import shutil
from pathlib import Path

from bakeproof.prebuilt.bakeproof_copied_caches import CACHES, FOLDER, Cache
from bakeproof.pyenv.environment import PythonEnv


def places(python: PythonEnv) -> dict[Cache, Path]:
    """Of the caches whose package is installed."""
    packages = {cache: python.distribution(cache.distribution) for cache in CACHES.values()}
    return {cache: cache.place(one.read("RECORD")) for cache, one in packages.items() if one}


def move_copied_caches(python: PythonEnv, output: Path) -> None:
    """Call it with the dry run's environment, which says where they are."""
    for cache, place in places(python).items():
        for entry in list(cache.folder().glob(cache.entries)):
            for file in filter(Path.is_file, entry.iterdir()):
                path = place / file.relative_to(cache.folder())
                if not (FOLDER / path).exists():
                    (kept := output / FOLDER.name / path).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(file, kept)
            shutil.rmtree(entry)
