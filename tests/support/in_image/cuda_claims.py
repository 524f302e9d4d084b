"""Records what the stand-ins make claims about, from whichever driver and runtime it finds.

usage: cuda_claims.py
"""

import ctypes
import json
import re
import site
import subprocess
import tempfile
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from pathlib import Path

HEADER = Path("/source/bakeproof/dryrun/standins/c/cuda/gpu.h")
TARGETS = ("75", "80", "86", "89", "90", "90a", "100", "100a", "100f", "103", "120", "120f", "121")
KERNEL = """
__global__ void nothing() {}
extern "C" int launch() { nothing<<<1, 1>>>(); return cudaGetLastError(); }
"""
PTX = ".version {}\n.target sm_75\n.address_size 64\n.visible .entry nothing() {{ ret; }}\n"
MAX_DYNAMIC_SHARED_MEMORY, DEVICE_POINTER, GLOBAL_CAPTURE = 8, 3, 0

driver = ctypes.CDLL("libcuda.so.1")
real_runtime = next(Path(site.getsitepackages()[0]).glob("nvidia/*/lib/libcudart.so.*"))
ctypes.CDLL(real_runtime, ctypes.RTLD_GLOBAL)
runtime = ctypes.CDLL(None)  # A preloaded stand-in comes first.


def result(function, kind, *arguments):
    value = kind()
    status = function(byref(value), *arguments)
    assert status == 0, (function.__name__, arguments, status)
    return value


def attributes():
    body = re.search(r"enum \{([^}]*)\} Attribute;", HEADER.read_text())[1]
    return {
        name: result(driver.cuDeviceGetAttribute, c_int, int(number), 0).value
        for name, number in re.findall(r"(\w+) = (\d+)", body)
    }


def load(image):
    return driver.cuModuleLoadData(byref(c_void_p()), image)


def return_codes(most_shared_memory):
    host, unused = ctypes.create_string_buffer(1 << 16), byref(c_void_p())
    size = c_size_t(len(host))
    module = result(driver.cuModuleLoadData, c_void_p, PTX.format("8.0").encode())
    kernel = result(driver.cuModuleGetFunction, c_void_p, module, b"nothing")
    opt_in = (kernel, MAX_DYNAMIC_SHARED_MEMORY)
    stream = result(runtime.cudaStreamCreate, c_void_p)
    codes = {
        "a second device": runtime.cudaSetDevice(1),
        "the last error": runtime.cudaGetLastError(),
        "the last error again": runtime.cudaGetLastError(),
        "too much memory": runtime.cudaMalloc(unused, c_size_t(1 << 42)),
        "no memory, of the runtime": runtime.cudaMalloc(unused, c_size_t(0)),
        "no memory, of the driver": driver.cuMemAlloc_v2(unused, c_size_t(0)),
        "freeing nothing": runtime.cudaFree(None),
        "freeing host memory": runtime.cudaFree(host),
        "a host pointer's attribute": driver.cuPointerGetAttribute(unused, DEVICE_POINTER, host),
        "unregistering too early": runtime.cudaHostUnregister(host),
        "registering": runtime.cudaHostRegister(host, size, 0),
        "registering twice": runtime.cudaHostRegister(host, size, 0),
        "unregistering": runtime.cudaHostUnregister(host),
        "all shared memory": driver.cuFuncSetAttribute(*opt_in, most_shared_memory),
        "too much shared memory": driver.cuFuncSetAttribute(*opt_in, most_shared_memory + 1),
        "a missing module": driver.cuModuleLoad(unused, b"/absent"),
        "beginning a capture": runtime.cudaStreamBeginCapture(stream, GLOBAL_CAPTURE),
        "waiting in a capture": runtime.cudaStreamSynchronize(stream),
    }
    runtime.cudaStreamEndCapture(stream, unused)
    runtime.cudaGetLastError()
    return codes


def architecture_rules():
    """What comes of launching a kernel that was built for one target alone."""
    folder = Path(tempfile.mkdtemp())
    (folder / "kernel.cu").write_text(KERNEL)
    nvcc = ["nvcc", "-shared", "-Xcompiler=-fPIC", "-cudart=none", folder / "kernel.cu"]
    codes = {}
    for target in TARGETS:
        for code in (f"sm_{target}", f"compute_{target}"):
            options = [f"-gencode=arch=compute_{target},code={code}", "-o", folder / f"{code}.so"]
            subprocess.run([*nvcc, *options], check=True)
            codes[code] = ctypes.CDLL(folder / f"{code}.so").launch()
    for version in ("8.0", "9.0", "9.9"):
        codes[f"PTX {version}"] = load(PTX.format(version).encode())
    return codes


assert runtime.cudaFree(None) == 0  # This makes the context.
name = ctypes.create_string_buffer(256)
driver.cuDeviceGetName(name, len(name), 0)
runtime.cudaGetErrorString.restype = c_char_p
record = {
    "name": name.value.decode(),
    "driver": result(driver.cuDriverGetVersion, c_int).value,
    "attributes": attributes(),
}
record["return codes"] = return_codes(record["attributes"]["MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"])
record["architecture rules"] = architecture_rules()
seen = sorted({*record["return codes"].values(), *record["architecture rules"].values()})
record["messages"] = {code: runtime.cudaGetErrorString(code).decode() for code in seen}
print(json.dumps(record))
