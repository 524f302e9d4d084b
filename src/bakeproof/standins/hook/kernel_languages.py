"""Notes what TileLang, the CuTe DSL and torch.compile compile, which no other shim sees."""

import functools
from typing import Any

from . import events
from .imports import after_import
from .observers import watch_compiler


def install() -> None:
    after_import("tilelang.jit.kernel", _watch_tilelang)
    after_import("tilelang.cache.kernel_cache", _watch_tilelang_cache)
    after_import("flashinfer.jit.cute_dsl_core", _watch_flashinfer)
    after_import("cutlass.base_dsl.dsl", _watch_cute_dsl)
    after_import("torch._inductor.graph", _watch_inductor)


def _tilelang_kernel(function: Any) -> str:
    return f"tilelang {(function.attrs or {}).get('global_symbol', 'kernel')}"


def _watch_tilelang(module: Any) -> None:
    method = "_compile_and_create_adapter"
    watch_compiler(module.JITKernel, method, lambda _, function, *_rest: _tilelang_kernel(function))


def _watch_tilelang_cache(module: Any) -> None:
    """It compiles a kernel's host code only as it saves it."""
    method = "_save_kernel_to_disk"
    watch_compiler(module.KernelCache, method, lambda *args: _tilelang_kernel(args[2].prim_func))


def _watch_flashinfer(module: Any) -> None:
    """The CuTe DSL keeps nothing that it is asked to compile, but FlashInfer does."""
    for method in {"build", "compile_and_persist"} & vars(module.JitSpecCuteDsl).keys():
        watch_compiler(module.JitSpecCuteDsl, method, lambda spec, *_: f"flashinfer {spec.name}")


def _watch_cute_dsl(module: Any) -> None:
    # A function's name goes on to spell out all its arguments.
    watch_compiler(module.BaseDSL, "compile_and_cache", lambda *args: f"cute_dsl {args[3][:60]}")


def _watch_inductor(module: Any) -> None:
    """Not with `compiling`: the Triton kernels that it writes are named one by one."""
    lower = module.GraphLowering.compile_to_module

    @functools.wraps(lower)
    def watched(*args: Any, **kwargs: Any) -> Any:
        events.note(events.COMPILED, "torch.compile graph")
        return lower(*args, **kwargs)

    module.GraphLowering.compile_to_module = watched
