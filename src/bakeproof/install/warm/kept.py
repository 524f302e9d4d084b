"""Takes what a dry run compiled out of its HOME. FlashInfer's modules go another way."""

import shutil
from pathlib import Path

from bakeproof.install.warm.copied_caches import move_copied_caches
from bakeproof.install.warm.triton_kernels import keep_launcher, keep_triton_kernels
from bakeproof.prebuilt import bakeproof_cute_dsl_cache as cute_dsl
from bakeproof.pyenv.environment import PythonEnv

# Its other files hold the paths of this one run.
_OF_DEEP_GEMM = (".committed", "kernel.cubin")


def keep_kernels(python: PythonEnv, home: Path, output: Path, *, with_generated: bool) -> set[str]:
    """Gives the compilers whose work is kept. Call it with the dry run's environment."""
    keep_triton_kernels(home, output, with_generated=with_generated)
    keep_launcher(home, output, python.search_path)
    move_copied_caches(python, output)
    is_kept = {"deep_gemm": keep_deep_gemm(home, output), "cute_dsl": keep_cute_dsl(home, output)}
    return {"triton", "tilelang", *(name for name in is_kept if is_kept[name])}


def keep_deep_gemm(home: Path, output: Path) -> bool:
    """False if it left none, as a release with another kind of cache does."""
    entries = [mark.parent for mark in home.glob(".cache/vllm/deep_gemm/cache/*/.committed")]
    for entry in entries:
        (folder := output / "deep_gemm/cache" / entry.name).mkdir(parents=True, exist_ok=True)
        for name in _OF_DEEP_GEMM:
            shutil.copyfile(entry / name, folder / name)
    return bool(entries)


def keep_cute_dsl(home: Path, output: Path) -> bool:
    """False if it left none, or if a kernel can't be kept."""
    folder = home / cute_dsl.FOLDER.name
    compilers = list(filter(Path.is_dir, folder.glob("*")))
    for compiler in compilers:
        shutil.copytree(compiler, output / folder.name / compiler.name, dirs_exist_ok=True)
    return bool(compilers) and not (folder / cute_dsl.NOT_KEPT).exists()
