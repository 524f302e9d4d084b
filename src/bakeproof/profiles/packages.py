"""What is known of the packages that engines use, and of the libraries that they link to."""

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
