"""Compiles the dry run's stand-ins, with Zig's C compiler, which builds for any machine on any.

    python -m bakeproof.install.standins ZIG SOURCES OUTPUT [MACHINE]

This file imports nothing from bakeproof, so that a build stage can depend on it alone.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

_COMMON = "common"
# The oldest C library of any vLLM image.
_GLIBC = "2.28"
_OPTIONS = (
    *("-std=gnu11", "-D_GNU_SOURCE", "-O1", "-g0", "-fPIC", "-fvisibility=hidden"),
    *("-Wall", "-Wextra", "-Werror"),
    # A stand-in takes the real function's parameters, and has no use for most of them.
    "-Wno-unused-parameter",
    *("-shared", "-Wl,-Bsymbolic"),
)


def compile_standins(zig: Path, sources: Path, output: Path, machine: str) -> None:
    """Each folder NAME of `sources` becomes libbakeproof_NAME.so. Raises CalledProcessError."""
    output.mkdir(parents=True, exist_ok=True)
    common = sorted((sources / _COMMON).glob("*.c"))
    with tempfile.TemporaryDirectory() as cache:
        env = {**os.environ, "ZIG_GLOBAL_CACHE_DIR": cache, "ZIG_LOCAL_CACHE_DIR": cache}
        for folder in sorted(sources.iterdir()):
            files = sorted(folder.glob("*.c"))
            if folder.name == _COMMON or not files:
                continue
            name = f"libbakeproof_{folder.name}.so"
            command = [str(zig), "cc", f"--target={machine}-linux-gnu.{_GLIBC}", *_OPTIONS]
            command += [f"-I{sources / _COMMON}", f"-Wl,-soname,{name}", "-o", str(output / name)]
            subprocess.run([*command, *map(str, (*common, *files))], env=env, check=True)


if __name__ == "__main__":
    compiler, source_folder, output_folder = map(Path, sys.argv[1:4])
    compile_standins(compiler, source_folder, output_folder, (*sys.argv[4:], os.uname().machine)[0])
