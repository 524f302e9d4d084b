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
    after_import("cutlass._mlir.passmanager", _watch_cute_dsl)
    after_import("cutlass.cutlass_dsl.compile_backend", _watch_cutlass_call)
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
    """It has a cache of its own for its kernels in the CuTe DSL."""
    for method in {"build", "compile_and_persist"} & vars(module.JitSpecCuteDsl).keys():
        watch_compiler(module.JitSpecCuteDsl, method, lambda spec, *_: f"flashinfer {spec.name}")


def _watch_cute_dsl(module: Any) -> None:
    def describe(_passes: Any, traced: Any) -> str:
        # The launching function comes last. Its name goes on to spell out all its arguments.
        body = [operation.attributes for operation in traced.regions[0].blocks[0]]
        names = [attributes["sym_name"].value for attributes in body if "sym_name" in attributes]
        return f"cute_dsl {(names or ['kernel'])[-1][:60]}"

    watch_compiler(module.PassManager, "run", describe)


def _watch_cutlass_call(module: Any) -> None:
    """The CuTe DSL's second compiler, whose passes don't run through Python."""
    backend, method = module.CutlassCompilerBackend, "_build_compiled_function"
    watch_compiler(backend, method, lambda *args: f"cutlass_call {args[1].function_name[:60]}")


def _watch_inductor(module: Any) -> None:
    """Not with `compiling`: the Triton kernels that it writes are named one by one."""
    lower = module.GraphLowering.compile_to_module

    @functools.wraps(lower)
    def watched(*args: Any, **kwargs: Any) -> Any:
        events.note(events.COMPILED, "torch.compile graph")
        return lower(*args, **kwargs)

    module.GraphLowering.compile_to_module = watched
