"""What is known of accelerators. Supporting another means adding a row to ACCELERATORS."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Driver:
    """Libraries that the container runtime mounts from the host."""

    vendor: str
    names: tuple[str, ...]
    symbols: str | None = None  # a pattern for the names that it defines
    # Whether the pattern covers them all. If not, whatever a file that links to the driver
    # finds nowhere else is taken to be the driver's.
    pattern_is_complete: bool = False
    returns: int = 1  # what a stand-in's functions return: the vendor's code for "no device"
    # Functions that programs look up with dlsym, which no symbol table shows.
    looked_up: Mapping[str, int | str] = field(default_factory=dict)
    # Where every runtime mounts it, so that a copy later on the path hides nothing.
    mounted_in: str | None = None
    device: str | None = None  # present on a machine where the real driver runs

    def defines(self, symbol: bytes) -> bool:
        return self.symbols is not None and re.match(self.symbols.encode(), symbol) is not None


@dataclass(frozen=True)
class Toolkit:
    name: str
    libraries: str  # a pattern for the names whose number is the toolkit's major version
    anchor: str  # the file whose choice the rest of the image must follow


@dataclass(frozen=True)
class Accelerator:
    name: str
    drivers: tuple[Driver, ...] = ()
    toolkit: Toolkit | None = None


_NVIDIA_DEVICE = "/dev/nvidiactl"

CUDA = Accelerator(
    "CUDA",
    drivers=(
        Driver(
            "NVIDIA",
            ("libcuda.so.1", "libcuda.so"),
            symbols=r"cu(?!File)[A-Z]",
            pattern_is_complete=True,
            returns=100,  # CUDA_ERROR_NO_DEVICE
            looked_up={"cuInit": 100, "cuDeviceGetCount": 100},
            device=_NVIDIA_DEVICE,
        ),
        Driver(
            "NVIDIA",
            ("libnvidia-ml.so.1",),
            symbols=r"nvml[A-Z]",
            pattern_is_complete=True,
            returns=9,  # NVML_ERROR_DRIVER_NOT_LOADED
            looked_up={
                **dict.fromkeys(
                    ("nvmlInit", "nvmlInit_v2", "nvmlInitWithFlags", "nvmlShutdown"), 9
                ),
                "nvmlErrorString": "Driver Not Loaded",
            },
            device=_NVIDIA_DEVICE,
        ),
        Driver(
            "NVIDIA",
            ("libnvcuvid.so.1", "libnvidia-encode.so.1", "libnvidia-ptxjitcompiler.so.1"),
            returns=100,
            device=_NVIDIA_DEVICE,
        ),
    ),
    toolkit=Toolkit(
        "CUDA",
        r"lib(?:cudart|cublas|cublasLt|nvrtc|nvJitLink|cupti|nvblas|npp[a-z]+|nvjpeg)\.so\.(\d+)",
        anchor="libtorch_cuda.so",
    ),
)

CANN = Accelerator(
    "CANN",
    drivers=(
        Driver(
            "Ascend",
            ("libascend_hal.so", "libdcmi.so", "libdrvdsmi_host.so"),
            symbols=r"(hal|drv)[A-Z]|d[cs]mi_",
            returns=1,  # DRV_ERROR_NO_DEVICE
            mounted_in="/usr/local/Ascend/driver/",
            device="/dev/davinci_manager",
        ),
    ),
)

ROCM = Accelerator(
    "ROCm",
    toolkit=Toolkit("ROCm", r"lib(?:amdhip64|hiprtc)\.so\.(\d+)", anchor="libtorch_hip.so"),
)

ACCELERATORS = (CUDA, CANN, ROCM)

# Folders in which vendors keep the copies that are meant for the linker alone.
LINK_TIME_FOLDERS = ("/stubs/", "/stub/", "/devlib/")
# NVIDIA's forward-compatibility driver, which its runtime puts in the cache when the host needs it.
COMPATIBILITY_FOLDER = "/compat/"


def known_drivers() -> list[Driver]:
    return [driver for accelerator in ACCELERATORS for driver in accelerator.drivers]


def driver_of(name: str) -> Driver | None:
    return next((driver for driver in known_drivers() if name in driver.names), None)


def known_toolkits() -> list[Toolkit]:
    return [accelerator.toolkit for accelerator in ACCELERATORS if accelerator.toolkit]
