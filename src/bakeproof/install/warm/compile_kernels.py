"""Compiles the recipes of FlashInfer's modules, and lays the results out for an image.

    python compile_kernels.py RECIPES OUTPUT

It imports nothing of bakeproof, so that minutes of compiling outlast a change to the rest.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

# Below FlashInfer's base folder: one for each of its versions and each architecture.
WORKSPACES = ".cache/flashinfer/*/*"
STAMP_FILE = "stamp"
# A GPU runs the code of an older one with the same major number. Other modules differ between
# these, since 8.9 brought FP8.
SHARED_MODULES, SHARED_FROM, SHARED_WITH = {"sampling"}, "80", ("86", "89")
# As in the wheels' layers, so that one content gives one digest.
_FIXED_TIME = 315532800


def keep_modules(base: Path, stamp: str, output: Path) -> None:
    for library in base.glob(f"{WORKSPACES}/cached_ops/*/*.so"):
        architecture, module = library.parents[2].name, library.parent.name
        is_shared = architecture == SHARED_FROM and module in SHARED_MODULES
        for runs_it in (architecture, *(SHARED_WITH if is_shared else ())):
            folder = output / "flashinfer" / stamp / runs_it / module
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(library, folder / library.name)


def erase_times(folder: Path) -> None:
    for path in (folder, *folder.rglob("*")):
        os.utime(path, (_FIXED_TIME, _FIXED_TIME))


def _main() -> int:
    recipes, output = map(Path, sys.argv[1:])
    jobs = len(os.sched_getaffinity(0))
    for recipe in sorted(recipes.glob(f"{WORKSPACES}/cached_ops/*/build.ninja")):
        if subprocess.run(["ninja", f"-j{jobs}", "-C", recipe.parent]).returncode:
            print(f"error: FlashInfer's {recipe.parent.name} doesn't compile", file=sys.stderr)
            print(
                "  fix: see above; a device that DEVICES lacks is not compiled for", file=sys.stderr
            )
            return 1
    output.mkdir()
    keep_modules(recipes, (recipes / STAMP_FILE).read_text(), output)
    erase_times(output)
    return 0


if __name__ == "__main__":
    sys.exit(_main())
