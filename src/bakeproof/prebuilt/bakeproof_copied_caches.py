"""Fills the caches that read only one folder, from the kernels that the image's build compiled.

A cache gets the entries that it lacks when its module is first imported. Each one's own key covers
the kernel's shapes and the GPU's architecture. Ours adds every file of the package, so a patched
compiler gets none.
"""

import contextlib
import hashlib
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

# Below it: DISTRIBUTION/STAMP/, and then as in the cache
FOLDER = Path("/opt/prebuilt/copied")


class Cache(NamedTuple):
    distribution: str
    variable: str
    default: str
    entries: str  # a pattern of the folders that hold a compiler's output, and no timings

    def folder(self) -> Path:
        return Path(os.environ.get(self.variable) or os.path.expanduser(self.default))

    def place(self, record: str) -> Path:
        """Below FOLDER, for the package that has this RECORD."""
        rows = "\n".join(record.splitlines())
        return Path(self.distribution, hashlib.sha256(rows.encode()).hexdigest()[:16])


CACHES = {
    "tilelang": Cache("tilelang", "TILELANG_CACHE_DIR", "~/.tilelang/cache", "*/*/kernels/*"),
    "flashinfer.jit.cute_dsl_core": Cache(
        "flashinfer-python",
        "FLASHINFER_WORKSPACE_BASE",
        "~",
        ".cache/flashinfer/*/*/cached_ops/*_cute_dsl",
    ),
    # Its FP8 modules compile a kernel for each shape, and only ever for Hopper.
    "flashinfer": Cache(
        "flashinfer-python", "TRTLLM_DG_CACHE_DIR", "~/.tensorrt_llm", "cache/gemm_*"
    ),
}


def fill(cache: Cache) -> None:
    """An entry is copied whole or not at all, and one that is there is never added to."""
    from importlib import metadata

    package = next(iter(metadata.distributions(name=cache.distribution)), None)
    shipped = FOLDER / cache.place((package and package.read_text("RECORD")) or "")
    for entry in shipped.glob(cache.entries):
        target = cache.folder() / entry.relative_to(shipped)
        # Another rank may be first, and a cache that can't be written is its owner's to report.
        with contextlib.suppress(OSError):
            if not target.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                with tempfile.TemporaryDirectory(dir=target.parent) as draft:
                    shutil.copytree(entry, Path(draft, entry.name)).rename(target)


class _BeforeImport:
    def find_spec(self, name: str, *_rest: object) -> None:
        if name in CACHES:
            fill(CACHES[name])


def install() -> None:
    sys.meta_path.insert(0, _BeforeImport())
