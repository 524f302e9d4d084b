"""What the checks know about vendors' software. Supporting another vendor means adding data."""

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


_NVIDIA_DEVICE = "/dev/nvidiactl"

DRIVERS = (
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
            **dict.fromkeys(("nvmlInit", "nvmlInit_v2", "nvmlInitWithFlags", "nvmlShutdown"), 9),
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
    Driver(
        "Ascend",
        ("libascend_hal.so", "libdcmi.so", "libdrvdsmi_host.so"),
        symbols=r"(hal|drv)[A-Z]|d[cs]mi_",
        returns=1,  # DRV_ERROR_NO_DEVICE
        mounted_in="/usr/local/Ascend/driver/",
        device="/dev/davinci_manager",
    ),
)

# Folders in which vendors keep the copies that are meant for the linker alone.
LINK_TIME_FOLDERS = ("/stubs/", "/stub/", "/devlib/")
# NVIDIA's forward-compatibility driver, which its runtime puts in the cache when the host needs it.
COMPATIBILITY_FOLDER = "/compat/"


def driver_of(name: str) -> Driver | None:
    return next((driver for driver in DRIVERS if name in driver.names), None)


@dataclass(frozen=True)
class Toolkit:
    name: str
    libraries: str  # a pattern for the names whose number is the toolkit's major version
    anchor: str  # the file whose choice the rest of the image must follow


TOOLKITS = (
    Toolkit(
        "CUDA",
        r"lib(?:cudart|cublas|cublasLt|nvrtc|nvJitLink|cupti|nvblas|npp[a-z]+|nvjpeg)\.so\.(\d+)",
        anchor="libtorch_cuda.so",
    ),
    Toolkit("ROCm", r"lib(?:amdhip64|hiprtc)\.so\.(\d+)", anchor="libtorch_hip.so"),
)

# Libraries that only an optional backend of a package links to. Its package runs without them.
OPTIONAL_BACKENDS = {
    "numba": ("libtbb.so", "libgomp.so"),
    "cupy_backends": ("libcudnn.so", "libcusparseLt.so", "libcutensor", "libnccl.so"),
}

# A package that requires one of these has it find and load the libraries under that folder.
LIBRARY_FINDERS = {"cuda-pathfinder": "/nvidia/"}

# The Debian and Ubuntu package that holds a library, by the name's start.
SYSTEM_PACKAGES = {
    "libGL.so": "libgl1",
    "libaio.so": "libaio1t64",
    "libatomic.so": "libatomic1",
    "libcurl.so": "libcurl4",
    "libefa.so": "ibverbs-providers",
    "libglib-2.0.so": "libglib2.0-0",
    "libgomp.so": "libgomp1",
    "libgthread-2.0.so": "libglib2.0-0",
    "libibumad.so": "libibumad3",
    "libibverbs.so": "libibverbs1",
    "libmlx4.so": "ibverbs-providers",
    "libmlx5.so": "ibverbs-providers",
    "libnl-3.so": "libnl-3-200",
    "libnl-route-3.so": "libnl-route-3-200",
    "libnuma.so": "libnuma1",
    "librdmacm.so": "librdmacm1",
    "libstdc++.so": "libstdc++6",
    "libxcb.so": "libxcb1",
    "libz.so": "zlib1g",
}

# Libraries that come in a wheel, by the name's start.
WHEELS = dict.fromkeys(("libc10.", "libc10_", "libtorch.", "libtorch_"), "torch")

# What a missing symbol or version says that a file was built for.
BUILT_FOR = (
    (r"GLIBC_", "a newer glibc"),
    (r"(GLIBCXX|CXXABI)_|_ZN?K?S[tos]", "a newer libstdc++"),
    (r"_?Py[A-Z_]", "another Python"),
    (r"_Z[A-Z]*N[KR]?(3c10|2at|5torch|4c10d|6caffe2)|aoti_torch_|torch_", "another torch"),
)
