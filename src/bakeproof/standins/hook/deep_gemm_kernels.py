"""Notes the kernels that DeepGEMM compiles, and can list them without compiling them.

Its C++ runs the compiler, out of Python's sight. So it is given `main` as its compiler.
FlashInfer's FP8 modules hold a copy of DeepGEMM, which gets `main_for_flashinfer`.
"""

import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from . import events
from .imports import after_import
from .observers import compiling

_COMPILER_VARIABLE, _CACHE_VARIABLE = "DG_JIT_NVCC_COMPILER", "DG_JIT_CACHE_DIR"
_FLASHINFER_VARIABLE = "TRTLLM_DG_NVCC_COMPILER"
_KERNEL_NAME = re.compile(r"reinterpret_cast<void\s*\*>\(&\s*(\w+)")
_EMPTY_KERNEL = 'extern "C" __global__ void listed() {}\n'


def install() -> None:
    for package in ("deep_gemm", "vllm.third_party.deep_gemm"):
        after_import(package, _change_compiler)
    after_import("flashinfer", _change_flashinfer_compiler)


def _folder() -> Path:
    return Path(os.environ[events.TRACE_VARIABLE]).with_name("deep_gemm")


def _put_in_front(nvcc: str | None, variable: str, function: str) -> bool:
    # Without a compiler it fails, or vLLM does without it, as on a GPU.
    if nvcc is None or Path(nvcc).parent == _folder():
        return False
    _folder().mkdir(exist_ok=True)
    start = f"import sys; sys.path[:0] = [{str(Path(__file__).parents[1])!r}]; import {__name__}"
    command = [sys.executable, "-IS", "-c", f"{start}; {__name__}.{function}(*sys.argv[1:])", nvcc]
    program = _folder() / f"nvcc-{function}-{os.getpid()}"
    program.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    program.chmod(0o755)
    os.environ[variable] = str(program)
    return True


def _change_flashinfer_compiler(_module: Any) -> None:
    home = os.environ.get("CUDA_HOME")
    nvcc = os.environ.get(_FLASHINFER_VARIABLE) or (f"{home}/bin/nvcc" if home else "nvcc")
    _put_in_front(shutil.which(nvcc), _FLASHINFER_VARIABLE, "main_for_flashinfer")


def _change_compiler(_module: Any) -> None:
    is_changed = _put_in_front(_find_nvcc(), _COMPILER_VARIABLE, "main")
    if is_changed and os.environ.get(events.SKIP_BUILDS_VARIABLE):
        # A server that found an empty kernel in its cache would give wrong answers.
        _, *only_read = os.environ.get(_CACHE_VARIABLE, "").split(":")
        os.environ[_CACHE_VARIABLE] = ":".join([str(_folder()), *only_read])


def _find_nvcc() -> str | None:
    """As DeepGEMM does."""
    get = os.environ.get
    if named := get(_COMPILER_VARIABLE) or get("DJ_JIT_NVCC_COMPILER"):
        return shutil.which(named)
    if home := get("CUDA_HOME") or get("CUDA_PATH"):
        return shutil.which(f"{home}/bin/nvcc")
    return shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")


def main_for_flashinfer(nvcc: str, *arguments: str) -> None:
    """It is never only listed, since FlashInfer looks for the kernel by its name."""
    source = next(Path(one) for one in arguments if one.endswith(".cu"))
    with compiling(f"flashinfer fp8_gemm-{_digest(source)}"):
        sys.exit(subprocess.call([nvcc, *arguments]))


def _digest(source: Path) -> str:
    return hashlib.sha256(source.read_bytes()).hexdigest()[:8]


def main(nvcc: str, *arguments: str) -> None:
    source = next((one for one in arguments if one.endswith(".cu")), None)
    if source is None:
        os.execv(nvcc, [nvcc, *arguments])
    function = _KERNEL_NAME.search(Path(source).read_text(errors="replace"))
    # One function is compiled for many shapes.
    name = f"{function[1] if function else 'kernel'}-{_digest(Path(source))}"
    with compiling(f"deep_gemm {name}"):
        if os.environ.get(events.SKIP_BUILDS_VARIABLE):
            events.note(events.NOT_BUILT, "DeepGEMM's code")
            sys.exit(_give_empty_kernel(nvcc, arguments))
        sys.exit(subprocess.call([nvcc, *arguments]))


def _give_empty_kernel(nvcc: str, arguments: tuple[str, ...]) -> int:
    """One serves for all. It is a real one, since some releases look into it with cuobjdump."""
    empty = _folder() / "empty.cubin"
    if not empty.exists():
        own = _folder() / str(os.getpid())
        source, made = own.with_suffix(".cu"), own.with_suffix(".cubin")
        source.write_text(_EMPTY_KERNEL)
        target = [one for one in arguments if one.startswith(("--gpu-architecture=", "-gencode="))]
        if status := subprocess.call([nvcc, "--cubin", *target, source, "-o", made]):
            return status
        made.replace(empty)
    flag = next(one for one in arguments if one in ("-o", "--output-file"))
    shutil.copyfile(empty, arguments[arguments.index(flag) + 1])
    return 0
