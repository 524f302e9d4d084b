"""Triton's file cache, filled on a miss from the kernels that the image's build compiled.

TRITON_CACHE_MANAGER names it. Triton's key covers a kernel's source, its options, the compiler and
the GPU's architecture, so an entry is found only where compiling would give the same.
"""

from pathlib import Path

from triton.runtime.cache import FileCacheManager

# Below it: KEY/FILE
FOLDER = Path("/opt/prebuilt/triton")


class Manager(FileCacheManager):  # type: ignore[misc]
    """It copies, since PyTorch reads a kernel's files from the writable cache by their path."""

    def __init__(self, key: str, override: bool = False, dump: bool = False) -> None:
        super().__init__(key, override, dump)
        shipped = FOLDER / key
        self._shipped = sorted(shipped.glob("*")) if not (override or dump) else []

    def get_file(self, filename: str) -> str | None:
        found: str | None = super().get_file(filename)
        shipped = [file for file in self._shipped if file.name == filename]
        return self._copy(shipped[0]) if shipped and not found else found

    def get_group(self, filename: str) -> dict[str, str] | None:
        group: dict[str, str] | None = super().get_group(filename)
        if group is None and any(file.name == filename for file in self._shipped):
            group = {file.name: self._copy(file) for file in self._shipped}
            self.put_group(filename, group)
        return group

    def _copy(self, file: Path) -> str:
        return str(self.put(file.read_bytes(), file.name))
