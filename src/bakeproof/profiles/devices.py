"""The devices that a dry run can pretend to have, and that device code is held against."""

import re
from dataclasses import dataclass, replace

from bakeproof.core.errors import BakeproofError
from bakeproof.core.text import nearest


@dataclass(frozen=True)
class Device:
    name: str
    accelerator: str  # the name of its profile
    product: str  # as its driver reports it
    memory_gib: int
    cores: int  # streaming multiprocessors, or AI cores
    capability: int = 0  # CUDA's compute capability: 90 is 9.0
    shared_memory: int = 0  # the most that one block can opt in to, in bytes
    l2_cache_mib: int = 0
    first_cuda: tuple[int, int] = (0, 0)  # the CUDA version of the oldest driver that knows it
    is_integrated: bool = False  # its memory is the machine's


DEVICES = (
    Device("t4", "cuda", "Tesla T4", 15, 40, 75, 65536, 4, (10, 0)),
    Device("a100", "cuda", "NVIDIA A100-SXM4-80GB", 80, 108, 80, 166912, 40, (11, 0)),
    Device("l40s", "cuda", "NVIDIA L40S", 45, 142, 89, 101376, 96, (11, 8)),
    Device("h100", "cuda", "NVIDIA H100 80GB HBM3", 80, 132, 90, 232448, 50, (11, 8)),
    Device("b200", "cuda", "NVIDIA B200", 179, 148, 100, 232448, 126, (12, 8)),
    Device("b300", "cuda", "NVIDIA B300", 268, 148, 103, 232448, 126, (13, 0)),
    Device("rtx5090", "cuda", "NVIDIA GeForce RTX 5090", 32, 170, 120, 101376, 96, (12, 8)),
    Device("gb10", "cuda", "NVIDIA GB10", 120, 48, 121, 101376, 24, (13, 0), is_integrated=True),
    Device("910b", "cann", "Ascend910B1", 64, 24),
)


def find_device(text: str) -> Device:
    """By its name in any case, or by an architecture such as sm_86. Raises ValueError."""
    name = text.lower()
    for device in DEVICES:
        if device.name == name:
            return device
    if architecture := re.fullmatch(r"sm_?([1-9]\d{1,2})", name):
        return _of_capability(int(architecture[1]))
    names = [device.name for device in DEVICES]
    guess = nearest(name, names)
    advice = f"did you mean {guess}?" if guess else f"take {', '.join(names)} or sm_NN"
    raise ValueError(f"{text!r} is no known device; {advice}")


def find_gpus(names: str) -> list[Device]:
    """Those of the variable DEVICES, which has commas or spaces between them."""
    words = [word for word in names.replace(",", " ").split() if word.lower() != "none"]
    try:
        devices = list(dict.fromkeys(map(find_device, words)))
    except ValueError as error:
        raise BakeproofError(f"DEVICES: {error}") from None
    for device in devices:
        if not device.capability:
            raise BakeproofError(f"DEVICES: {device.name} is no NVIDIA GPU", fix="leave it out")
    return devices


def _of_capability(capability: int) -> Device:
    """An unlisted architecture takes its other figures from the nearest listed GPU."""
    gpus = [device for device in DEVICES if device.capability]
    like = min(gpus, key=lambda device: abs(device.capability - capability))
    if like.capability == capability:
        return like
    name = f"sm_{capability}"
    product = f"NVIDIA GPU ({name})"
    return replace(like, name=name, product=product, capability=capability, is_integrated=False)
