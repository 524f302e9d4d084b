"""Offers FlashInfer the modules that the image's build laid out for this architecture.

FlashInfer looks for a module of this name. It lies last on the import path, so FlashInfer's own
package of that name wins where it is installed. It imports nothing of bakeproof.
"""

import hashlib
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

# Below it: STAMP/ARCHITECTURE/MODULE/MODULE.so
FOLDER = Path("/opt/prebuilt/flashinfer")
_DECIDE_THE_CODE = ("flashinfer/data/", "flashinfer/jit/")


def stamp_of(flashinfer_record: str, ffi_version: str) -> str:
    """Changes with any source of a module, so that a patched FlashInfer compiles its own."""
    rows = sorted(
        row
        for row in flashinfer_record.splitlines()
        if row.startswith(_DECIDE_THE_CODE) and "__pycache__" not in row
    )
    return hashlib.sha256("\n".join([ffi_version, *rows]).encode()).hexdigest()[:16]


def get_jit_cache_providers() -> list[SimpleNamespace]:
    return [
        SimpleNamespace(
            provider_id=f"bakeproof-sm{folder.name}",
            distribution="bakeproof",
            version=_version(),
            jit_cache_dir=folder,
            cuda_architectures=[f"sm{folder.name}"],
            modules=[module.name for module in folder.iterdir()],
        )
        for folder in _folders_of_visible_gpus()
        if folder.is_dir()
    ]


def get_jit_cache_dir() -> str:
    """Older releases take one folder for all GPUs, and don't ask what it was built for."""
    folders = _folders_of_visible_gpus()
    return str(folders[0] if len(folders) == 1 else FOLDER / "none")


def __getattr__(name: str) -> str:
    if name == "__version__":
        return _version()  # FlashInfer compares it with its own. The stamp is the stricter test.
    raise AttributeError(name)


def _version() -> str:
    from flashinfer.version import __version__

    return str(__version__)


def _folders_of_visible_gpus() -> list[Path]:
    from flashinfer.compilation_context import CompilationContext

    try:
        record = metadata.distribution("flashinfer-python").read_text("RECORD") or ""
        stamp = stamp_of(record, metadata.version("apache-tvm-ffi"))
    except metadata.PackageNotFoundError:
        return []
    architectures = sorted(CompilationContext().TARGET_CUDA_ARCHS)
    return [FOLDER / stamp / f"{major}{minor}" for major, minor in architectures]
