"""Notes the modules that FlashInfer compiles, and can list them without compiling them."""

import functools
import os
from typing import Any

from . import events
from .imports import after_import
from .observers import watch_compiler
from .unbuilt_module import UnbuiltModule

_unbuilt: set[str] = set()  # where the listed modules' libraries would be


def install() -> None:
    after_import("flashinfer.jit.core", _change_specifications)
    after_import("flashinfer.jit.cubin_loader", _change_cubin_loader)


def _change_specifications(module: Any) -> None:
    # Later releases keep JitSpec as the base of several toolchains.
    specification = getattr(module, "JitSpecNvcc", module.JitSpec)
    build_and_load = specification.build_and_load

    @functools.wraps(build_and_load)
    def listed(spec: Any, *args: Any, **kwargs: Any) -> Any:
        is_prebuilt = spec.is_aot if hasattr(spec, "is_aot") else spec.aot_path.exists()
        # With its compiler switched off, FlashInfer refuses at once, as it would on a GPU.
        if is_prebuilt or os.environ.get("FLASHINFER_DISABLE_JIT"):
            return build_and_load(spec, *args, **kwargs)
        events.note(events.COMPILED, f"flashinfer {spec.name}")
        events.note(events.NOT_BUILT, spec.name)
        if os.environ.get(events.RECIPES_VARIABLE):
            spec.write_ninja()
        _unbuilt.add(str(getattr(spec, "jit_library_path", "")))
        unbuilt, adapt = UnbuiltModule(spec.sources), getattr(spec, "post_load_adapter", None)
        return adapt(unbuilt) if adapt else unbuilt

    watch_compiler(specification, "build", lambda spec, *_: f"flashinfer {spec.name}")
    if os.environ.get(events.SKIP_BUILDS_VARIABLE):
        specification.build_and_load = listed


def _change_cubin_loader(module: Any) -> None:
    """It opens a module's library once more, to hand it a way to fetch kernels."""
    set_up = module.setup_cubin_loader
    module.setup_cubin_loader = lambda path: None if str(path) in _unbuilt else set_up(path)
