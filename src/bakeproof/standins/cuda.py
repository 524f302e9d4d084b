"""A simulated machine with eight NVIDIA GPUs.

The functions written in c/cuda are in one library. Each of NVIDIA's libraries gets a facade,
which has its name, needs that library, and defines the rest of its functions. NCCL's facade has
another name and is preloaded, so the image's own NCCL still has to load.
"""

import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from bakeproof.elf.dynamic import DamagedElf, Elf, read_elf
from bakeproof.elf.writer import Symbol, write_library
from bakeproof.profiles.device_code import Version, cuda_for_ptx, stated_cuda
from bakeproof.profiles.devices import Device
from bakeproof.standins.cuda_functions import does_nothing, needs_no_gpu
from bakeproof.standins.cuda_toolkit import DRIVER, NVML, RUNTIME, Toolkit, find_toolkit
from bakeproof.standins.hook import cuda_bindings, sampled_tokens
from bakeproof.standins.setup import NoStandin, Run, Setup

LIBRARY = "libbakeproof_cuda.so"
_GPU_COUNT = 8  # as in c/cuda/gpu.h
# The driver branch that came with each version of CUDA. Later versions take the last.
_BRANCHES = {(12, 0): 525, (12, 2): 535, (12, 4): 550, (12, 6): 560, (12, 8): 570, (13, 0): 580}
# The headers turn a driver function's name into one of these.
_DRIVER_SUFFIXES = ("", "_v2", "_ptsz", "_ptds", "_v2_ptsz", "_v2_ptds")


def set_up(run: Run, device: Device, folder: Path) -> Setup:
    library = Path(str(run.standins), LIBRARY)
    written = read_elf(library) if library.is_file() else None
    if written is None:
        raise NoStandin(f"{library} is missing")
    toolkit = find_toolkit(run.site_folders)
    try:
        _write_facades(toolkit, written, folder)
    except DamagedElf as error:
        raise NoStandin(f"one of this image's CUDA libraries is damaged: {error}") from None

    env = figures(device, toolkit.version, _driver_version(device, toolkit.version))
    if visible := os.environ.get("CUDA_VISIBLE_DEVICES"):
        env["CUDA_VISIBLE_DEVICES"] = _on_this_machine(visible)
    shims = [sampled_tokens.NAME, "small_tensors", "cuda_bindings", "kernel_languages"]
    shims += ["flashinfer_modules", "deep_gemm_kernels", "triton_tuning", "cudnn_convolutions"]
    # Wheels find their CUDA libraries by run paths, which a search path doesn't override.
    facades = (*toolkit.libraries, cuda_bindings.NCCL_FACADE)
    preloaded = ":".join(str(folder / soname) for soname in facades)
    return Setup(
        env=env,
        prepend={"LD_LIBRARY_PATH": str(folder), "LD_PRELOAD": preloaded},
        shims=(*shims, "unified_memory") if device.is_integrated else tuple(shims),
        needed_shims=(sampled_tokens.NAME,),
    )


def figures(device: Device, runtime: Version, driver: Version) -> dict[str, str]:
    """The variables that c/cuda/gpu.c reads."""
    branch = max(branch for since, branch in _BRANCHES.items() if since <= driver)
    ptx_versions = ((major, minor) for major in range(8, driver[0]) for minor in range(10))
    ptx = max(version for version in ptx_versions if cuda_for_ptx(version) <= driver)
    values = {
        "NAME": device.product,
        "MEMORY": device.memory_mib << 20,
        "CAPABILITY": device.capability,
        "MULTIPROCESSORS": device.cores,
        "SHARED_MEMORY": device.shared_memory,
        "L2_CACHE": device.l2_cache_mib << 20,
        "NVLINKS": device.nvlinks,
        "PEER_ACCESS": int("GeForce" not in device.product),
        "INTEGRATED": int(device.is_integrated),
        "DRIVER_RELEASE": f"{branch}.0.0",
        "DRIVER_VERSION": driver[0] * 1000 + driver[1] * 10,
        "RUNTIME_VERSION": runtime[0] * 1000 + runtime[1] * 10,
        "NEWEST_PTX": ptx[0] * 10 + ptx[1],
    }
    return {f"BAKEPROOF_GPU_{name}": str(value) for name, value in values.items()}


def _on_this_machine(visible: str) -> str:
    """A list that names GPUs of the user's own machine gets as many simulated ones."""
    names = [name.strip() for name in visible.split(",")]
    is_foreign = any(
        name.startswith(("GPU-", "MIG-")) or (name.isdecimal() and int(name) >= _GPU_COUNT)
        for name in names
    )
    return ",".join(map(str, range(len(names)))) if is_foreign else visible


def _driver_version(device: Device, runtime: Version) -> Version:
    """The oldest driver that suits PyTorch, the GPU, and what the image says that it needs."""
    return max(runtime, device.first_cuda, stated_cuda(os.environ) or runtime)


def _write_facades(toolkit: Toolkit, written: Elf, folder: Path) -> None:
    by_hand = {name.decode() for name in written.exports().default}

    def write(soname: str, functions: Mapping[str | None, Iterable[str]], gap: str) -> None:
        write_library(
            folder / soname,
            soname,
            [s for v, names in functions.items() for s in _symbols(names, v, by_hand, gap)],
            needed=[LIBRARY],
            runpath=os.path.dirname(written.host_path),
            versions=filter(None, functions),
        )

    for soname, real in toolkit.libraries.items():
        gap = "bakeproof_runtime_gap" if soname.startswith(RUNTIME) else "bakeproof_cublas_gap"
        write(soname, _exported(real), gap)
    driver = {name + suffix for name in toolkit.driver_functions for suffix in _DRIVER_SUFFIXES}
    write(DRIVER, {None: driver}, "bakeproof_driver_gap")
    starts = ("nvmlInit", "nvmlInit_v2", "nvmlInitWithFlags", "nvmlShutdown")
    write(NVML, {None: {*starts, *toolkit.nvml_functions}}, "bakeproof_nvml_gap")
    nccl = [name for name in toolkit.nccl_functions if not needs_no_gpu(name)]
    write(cuda_bindings.NCCL_FACADE, {None: nccl}, "bakeproof_nccl_gap")
    (folder / "libcuda.so").symlink_to(DRIVER)


def _exported(library: Elf) -> dict[str | None, list[str]]:
    exports = library.exports()
    groups: dict[str | None, frozenset[bytes]] = {None: exports.unversioned}
    groups.update(exports.by_version.items())
    return {
        version: [name for name in map(os.fsdecode, names) if name != version]
        for version, names in groups.items()
    }


def _symbols(
    names: Iterable[str], version: str | None, by_hand: Collection[str], gap: str
) -> list[Symbol]:
    def symbol(name: str) -> Symbol:
        # Under its own name it would be there even if the image's library lacked it.
        if (simulated := f"simulated_{name}") in by_hand:
            return Symbol(name, version=version, jumps_to=simulated)
        return Symbol(name, version=version, calls=None if does_nothing(name) else gap)

    return [symbol(name) for name in sorted(names) if name not in by_hand]
