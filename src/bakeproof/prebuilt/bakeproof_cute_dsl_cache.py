"""Gives the CuTe DSL the kernels that the image's build compiled, since `cute.compile` keeps none.

A kernel is traced as ever. Only the compiler's passes are skipped, which turn that trace into a
module with the cubin in it. The key covers the compiler's library, the trace, and the passes with
their options and the GPU's architecture. So an entry is found only where compiling would give the
same.
"""

import contextlib
import functools
import hashlib
import io
import os
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

# Below it: COMPILER/KEY
FOLDER = Path("/opt/prebuilt/cute_dsl")
# Set by warming alone: the folder that gets new entries, and NOT_KEPT if a kernel can have none.
KEEP_VARIABLE, NOT_KEPT = "BAKEPROOF_KEEP_CUTE_DSL", "not-kept"
# Such passes write a dump, or link a file that the key doesn't cover.
_NAMES_A_FILE = re.compile(r"(path|toolkit|\bl)=[^\s}]")


@functools.cache
def _compiler() -> str:
    library = sys.modules["cutlass._mlir._mlir_libs._cutlass_ir"].__file__
    return hashlib.sha256(Path(str(library)).read_bytes()).hexdigest()[:16]


def _bytecode(module: Any) -> bytes:
    module.write_bytecode(buffer := io.BytesIO())
    return buffer.getvalue()


def _replace_content(module: Any, bytecode: bytes) -> None:
    from cutlass._mlir import ir

    compiled, body = ir.Module.parse(bytecode, module.context), module.regions[0].blocks[0]
    for operation in list(body):
        operation.erase()
    for operation in list(compiled.body):
        body.append(operation)
    for name in list(module.attributes):
        del module.attributes[name]
    for name in compiled.operation.attributes:
        module.attributes[name] = compiled.operation.attributes[name]


def _keep(entry: Path, content: bytes) -> None:
    """By a rename, since each rank writes the same entry."""
    entry.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=entry.parent) as draft:
        Path(draft, entry.name).write_bytes(content)
        Path(draft, entry.name).rename(entry)


@functools.cache  # So that it happens once.
def _wrap(manager: Any) -> None:
    run_passes = manager.run

    def run(passes: Any, module: Any) -> None:
        keep_in = os.environ.get(KEEP_VARIABLE)
        if _NAMES_A_FILE.search(str(passes)):
            if keep_in:
                _keep(Path(keep_in, NOT_KEPT), b"")
            run_passes(passes, module)
            return
        key = hashlib.sha256(f"{passes}\0".encode() + _bytecode(module)).hexdigest()
        if (shipped := FOLDER / _compiler() / key).is_file():
            _replace_content(module, shipped.read_bytes())
            return
        run_passes(passes, module)
        if keep_in:
            _keep(Path(keep_in, _compiler(), key), _bytecode(module))

    manager.run = run


class _BeforeImport:
    def find_spec(self, name: str, *_rest: object) -> None:
        if name != "cutlass.base_dsl.compiler":
            return
        # A release that is built otherwise compiles as it would without us.
        with contextlib.suppress(ImportError, KeyError, AttributeError):
            from cutlass._mlir.passmanager import PassManager

            if os.environ.get(KEEP_VARIABLE) or (FOLDER / _compiler()).is_dir():
                _wrap(PassManager)


def install() -> None:
    sys.meta_path.insert(0, _BeforeImport())
