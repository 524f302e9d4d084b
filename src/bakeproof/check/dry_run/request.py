"""What a dry run is asked for, and which one the gate makes."""

import posixpath
from dataclasses import dataclass

from bakeproof.check.image.subject import Subject
from bakeproof.dryrun.plan import DEFAULT_TIMEOUT
from bakeproof.elf.dynamic import DamagedElf, read_elf

# What an image with no contract is tried on.
_USUAL_GPU, _USUAL_NPU = "h100", "910b"


@dataclass(frozen=True)
class Request:
    device: str | None  # None runs only the half of vLLM that needs no device
    model: str | None = None  # a folder; None generates a model
    flags: tuple[str, ...] = ()
    build_kernels: bool = True
    timeout: float = DEFAULT_TIMEOUT


def vllm_folder(subject: Subject) -> str | None:
    file = subject.python.find_module("vllm") if subject.python else None
    return posixpath.dirname(file) if file and file.endswith("/__init__.py") else None


def gate_request(subject: Subject, is_inferred: bool) -> Request | None:
    """None where the image has no vLLM, or a contract that names no device."""
    contract = subject.contract
    if vllm_folder(subject) is None or not (contract.devices or is_inferred):
        return None
    device = contract.devices[0] if contract.devices else _likely_device(subject)
    # Compiling would take minutes in every build. The JIT trials cover the compilers.
    return Request(
        device,
        flags=("--enforce-eager",),
        build_kernels=False,
        timeout=max(DEFAULT_TIMEOUT, contract.probe_timeout),
    )


def _likely_device(subject: Subject) -> str | None:
    """By what vLLM itself was built for: a CPU build may stand beside a CUDA build of torch."""
    if subject.python and subject.python.distribution("vllm-ascend"):
        return _USUAL_NPU
    folder = vllm_folder(subject) or ""
    for name in subject.root.listdir(folder):
        path = subject.root.host_path(f"{folder}/{name}") if name.endswith(".so") else None
        try:
            elf = read_elf(path) if path else None
        except DamagedElf:
            continue  # the library check reports it
        if elf and any(needed.startswith("libcudart.") for needed in elf.needed):
            return _USUAL_GPU
    return None
