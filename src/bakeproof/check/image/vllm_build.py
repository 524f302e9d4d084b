"""Where an image's vLLM is, and what it was built for."""

import posixpath

from bakeproof.check.image.subject import Subject
from bakeproof.elf.dynamic import DamagedElf, read_elf

_CUDA_LIBRARIES = ("libcudart.", "libcuda.", "libtorch_cuda.")


def vllm_folder(subject: Subject) -> str | None:
    file = subject.python.find_module("vllm") if subject.python else None
    return posixpath.dirname(file) if file and file.endswith("/__init__.py") else None


def is_built_for_cuda(subject: Subject) -> bool | None:
    """By its own kernels, since a CPU build may stand beside a CUDA torch. None if it has none."""
    folder = vllm_folder(subject)
    names = subject.root.listdir(folder) if folder else []
    needed = []
    for name in names:
        is_kernels = name.startswith("_C") and name.endswith(".so")
        path = subject.root.host_path(f"{folder}/{name}") if is_kernels else None
        try:
            if path and (elf := read_elf(path)):
                needed.append(elf.needed)
        except DamagedElf:
            continue  # the library check reports it
    if not needed:
        return None
    return any(name.startswith(_CUDA_LIBRARIES) for names in needed for name in names)
