"""The simulated GPU, called through its facades as PyTorch calls them, in a toy environment."""

import struct
import sys

import pytest
from elftools.elf.elffile import ELFFile

from bakeproof.elf.dynamic import read_elf
from bakeproof.elf.writer import Symbol, write_library
from bakeproof.host.tools.standins import compiled_standins
from bakeproof.profiles.devices import DEVICES
from bakeproof.standins import cuda
from bakeproof.standins.hook import events
from bakeproof.standins.setup import NoStandin
from support.dists import write_files
from support.fatbins import fatbin
from support.native import OTHER_MACHINE, gcc, needs_gcc
from support.toy_cuda import MACHINE, ToyImage, forget_this_machine

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it runs in a Linux image")

GPUS = [device for device in DEVICES if device.accelerator == "cuda"]
INVALID_VALUE, OUT_OF_MEMORY, NO_DEVICE, INVALID_DEVICE = 1, 2, 100, 101
NO_KERNEL_IMAGE, PTX_TOO_NEW, NOT_SUPPORTED, WHILE_CAPTURING = 209, 222, 801, 900
INVALID_PTX, SPOILT_CAPTURE, CAPTURED_EVENT = 218, 901, 907


@pytest.fixture(autouse=True)
def no_settings_of_this_machine(monkeypatch):
    forget_this_machine(monkeypatch)


@pytest.fixture
def image(tmp_path):
    return ToyImage(tmp_path, "13.0")


@pytest.mark.parametrize("gpu", GPUS, ids=lambda gpu: gpu.name)
def test_the_driver_and_nvml_describe_the_device(image, gpu):
    code = """
        handle, name = c_void_p(), create_string_buffer(96)
        nvml.nvmlInit_v2()
        nvml.nvmlDeviceGetHandleByIndex_v2(0, byref(handle))
        nvml.nvmlDeviceGetName(handle, name, 96)
        numbers = [output(driver.cuDeviceGetAttribute, c_int, n, 0).value for n in (75, 76, 16, 97)]
        answer(name.value.decode(), output(driver.cuDeviceTotalMem_v2, c_size_t, 0).value, *numbers)
    """
    expected = [*divmod(gpu.capability, 10), gpu.cores, gpu.shared_memory]
    assert image.run(code, gpu.name) == [gpu.product, gpu.memory_mib << 20, *expected]
    assert image.trace.events() == []


@pytest.mark.parametrize(
    ("version", "function", "size"),
    [("12.8", "cudaGetDeviceProperties_v2", 1032), ("13.0", "cudaGetDeviceProperties", 1008)],
)
def test_properties_fill_the_structure_of_the_toolkit(tmp_path, version, function, size):
    code = f"""
        properties = create_string_buffer(b"x" * 2000, 2000)
        runtime.{function}(properties, 0)
        answer(len(properties.raw.rstrip(b"x")), *(c_int * 2).from_buffer(properties, 360))
    """
    assert ToyImage(tmp_path, version).run(code, "l40s") == [size, 8, 9]


def test_refusals_that_a_gpu_makes_too_are_no_gaps(image):
    code = """
        host = create_string_buffer(8)
        answer(
            runtime.cudaMalloc(byref(c_void_p()), c_size_t(81 << 30)),
            runtime.cudaFree(host),
            driver.cuPointerGetAttribute(byref(c_void_p()), 3, host),
            runtime.cudaSetDevice(8),
            runtime.cudaGetLastError(),
            runtime.cudaGetLastError(),
        )
    """
    expected = [OUT_OF_MEMORY, INVALID_VALUE, INVALID_VALUE, INVALID_DEVICE, INVALID_DEVICE, 0]
    assert image.run(code) == expected
    assert image.trace.events() == []


def test_an_image_that_hides_every_gpu_gets_none(image):
    code = "answer(runtime.cudaGetDeviceCount(byref(c_int())))"
    assert image.run(code, CUDA_VISIBLE_DEVICES="") == [NO_DEVICE]


def test_what_is_not_written_fails_and_is_noted(image):
    code = """
        answer(
            runtime.cudaGraphClone(),
            runtime.cudaGetLastError(),
            driver.cuGraphClone(),
            driver.cuDeviceGetAttribute(byref(c_int()), 9999, 0),
            nvml.nvmlDeviceGetFanSpeed(),
            runtime.cublasSdot_v2(),
        )
    """
    assert image.run(code) == [NOT_SUPPORTED] * 4 + [3, 15]
    assert set(image.trace.texts(events.UNSUPPORTED)) == {
        *("cudaGraphClone", "cuGraphClone", "device attribute 9999"),
        *("nvmlDeviceGetFanSpeed", "cublasSdot_v2"),
    }


def test_listed_functions_succeed_and_are_no_gaps(image):
    functions = ("cudaDeviceSynchronize", "cublasSgemm_v2_64", "cublasLtMatmul")
    assert image.run(f"answer(*(runtime[name]() for name in {functions}))") == [0, 0, 0]
    assert image.trace.events() == []


def test_a_driver_function_that_only_a_library_names_is_defined(image):
    path = image.site / "plugin.so"
    write_library(path, None, needed=["libcuda.so.1"], imports=["cuNewerThanTheHeader_v3"])
    assert image.run(f"answer(CDLL('{path}').cuNewerThanTheHeader_v3())") == [NOT_SUPPORTED]


def test_a_look_up_finds_the_form_that_the_caller_expects(image):
    code = """
        def address(name, version):
            found = c_void_p()
            driver.cuGetProcAddress_v2(name, byref(found), version, c_uint64(), None)
            return found.value
        same = lambda found, function: found == cast(function, c_void_p).value
        answer(
            same(address(b"cuMemAlloc", 12000), driver.cuMemAlloc_v2),
            same(address(b"cuStreamGetCtx", 12000), driver.cuStreamGetCtx),
            same(address(b"cuStreamGetCtx", 12050), driver.cuStreamGetCtx_v2),
            same(address(b"cuGraphClone", 12010), driver.cuGraphClone),
            address(b"cuAbsent", 12000) is None,
        )
    """
    assert image.run(code) == [True] * 5


@needs_gcc
def test_a_library_linked_to_the_real_runtime_gets_the_stand_in(image):
    folder, path = image.site / "nvidia/lib", image.site / "user.so"
    source = "int use(void) { void *p; return cudaMalloc(&p, 8L) + cudaDeviceSynchronize(); }"
    links = (folder / "libcudart.so.13", f"-Wl,--disable-new-dtags,-rpath,{folder}")
    gcc(path, source, "-std=gnu89", "-shared", "-fPIC", *links)
    assert image.run(f"answer(CDLL('{path}').use())") == [0]


def test_memory_is_counted_and_copied_but_takes_no_room(image):
    code = """
        before, size = free_memory(), 512 << 20
        source, target, cache = allocate(size), allocate(size), allocate(60 << 30)
        taken = before - free_memory()
        runtime.cudaMemset(cache, 0, c_size_t(60 << 30))
        runtime.cudaMemcpy(c_void_p(source.value + size - 5), b"hello", c_size_t(5), 1)
        runtime.cudaMemcpy(target, source, c_size_t(size), 3)
        copied = string_at(target.value + size - 5, 5).decode()
        runtime.cudaMemset(c_void_p(target.value + 1), 0, c_size_t(size - 2))
        cleared = string_at(target.value + size - 5, 5).decode()
        resident = resident_mib()
        for block in (source, target, cache):
            runtime.cudaFree(block)
        answer(taken, copied, cleared, before - free_memory(), resident)
    """
    *results, resident_mib = image.run(code)
    assert results == [61 << 30, "hello", "\0\0\0\0o", 0]
    assert resident_mib < 200


def test_threads_allocate_at_once(image):
    code = """
        from concurrent.futures import ThreadPoolExecutor
        before = free_memory()
        with ThreadPoolExecutor(8) as pool:
            statuses = set(pool.map(lambda n: runtime.cudaFree(allocate(n)), range(1, 2000)))
        answer(*statuses, before - free_memory())
    """
    assert image.run(code) == [0, 0]


def test_a_capture_spreads_by_events_and_forbids_waiting(image):
    code = """
        first, joined, other = (output(runtime.cudaStreamCreate, c_void_p) for _ in range(3))
        event = output(runtime.cudaEventCreate, c_void_p)
        runtime.cudaStreamBeginCapture(first, 0)
        runtime.cudaEventRecord(event, first)
        runtime.cudaStreamWaitEvent(joined, event, 0)
        during = [runtime.cudaStreamSynchronize(stream) for stream in (first, joined, other)]
        ended = runtime.cudaStreamEndCapture(first, byref(c_void_p()))
        answer(*during, ended, runtime.cudaStreamSynchronize(joined))
    """
    assert image.run(code) == [*[WHILE_CAPTURING] * 3, SPOILT_CAPTURE, 0]


@pytest.mark.parametrize(
    ("call", "strict", "relaxed"),
    [
        ("cudaMalloc(byref(c_void_p()), c_size_t(8))", WHILE_CAPTURING, 0),
        ("cudaMallocAsync(byref(c_void_p()), c_size_t(8), stream)", 0, 0),
        ("cudaDeviceSynchronize()", WHILE_CAPTURING, WHILE_CAPTURING),
        ("cudaEventQuery(event)", CAPTURED_EVENT, CAPTURED_EVENT),
    ],
)
def test_a_forbidden_call_spoils_the_capture(image, call, strict, relaxed):
    code = f"""
        stream = output(runtime.cudaStreamCreate, c_void_p)
        event, results = output(runtime.cudaEventCreate, c_void_p), []
        for mode in (0, 2):
            runtime.cudaThreadExchangeStreamCaptureMode(byref(c_int(mode)))
            runtime.cudaStreamBeginCapture(stream, 0)
            runtime.cudaEventRecord(event, stream)
            results += runtime.{call}, runtime.cudaStreamEndCapture(stream, byref(c_void_p()))
        answer(*results)
    """
    expected = [strict, strict and SPOILT_CAPTURE, relaxed, relaxed and SPOILT_CAPTURE]
    assert image.run(code) == expected


def cubin(architecture, abi):
    flags = architecture << 8 if abi >= 8 else architecture
    return struct.pack("<8sB39xI12x", b"\x7fELF\2\1\1\x41", abi, flags)


def cubin_with(**functions):
    """Each function is a kernel, or else one that a kernel calls."""
    names, symbols = b"\0", b""
    for name, is_kernel in functions.items():
        symbols += struct.pack("<IBB18x", len(names), 0x12, 0x10 * is_kernel)
        names += name.encode() + b"\0"
    header = struct.pack("<8sB31xQI8xH2x", b"\x7fELF\2\1\1\x41", 7, 64, 90, 2)
    symbol_table = struct.pack("<4xI16xQQI20x", 2, 192, len(symbols), 1)
    name_table = struct.pack("<4xI16xQQ24x", 3, 192 + len(symbols), len(names))
    return header + symbol_table + name_table + symbols + names


def ptx(version, target):
    return f".version {version}\n.target {target}\n".encode()


@pytest.mark.parametrize(
    ("device", "code", "status"),
    [
        ("h100", fatbin("sm_80", "sm_90a"), 0),
        ("l40s", fatbin("sm_80"), 0),
        ("a100", fatbin("sm_86"), NO_KERNEL_IMAGE),
        ("a100", fatbin("sm_90", "ptx_90:8.0"), NO_KERNEL_IMAGE),
        ("h100", fatbin("sm_80"), NO_KERNEL_IMAGE),
        ("b200", fatbin("sm_80", "ptx_80:9.0"), 0),
        ("b200", fatbin("sm_80", "ptx_80:9.1"), PTX_TOO_NEW),
        ("b200", fatbin("sm_100", "ptx_80:9.1"), 0),
        ("b200", fatbin("ptx_90a:8.0"), NO_KERNEL_IMAGE),
        ("b300", fatbin("sm_100f"), 0),
        ("b300", fatbin("sm_100a"), NO_KERNEL_IMAGE),
        ("rtx5090", fatbin("ptx_100f:9.0"), NO_KERNEL_IMAGE),
        ("gb10", fatbin("sm_120"), 0),
        ("t4", fatbin("lto_90"), 0),
        ("h100", cubin(90, abi=7), 0),
        ("h100", cubin(100, abi=8), NO_KERNEL_IMAGE),
        ("b200", cubin(100, abi=8), 0),
        ("b200", ptx("8.0", "sm_90"), 0),
        ("b200", ptx("8.0", "sm_90a"), INVALID_PTX),
        ("h100", ptx("9.9", "sm_100"), PTX_TOO_NEW),
        ("h100", fatbin("ptx_75:8.0", "ptx_80:9.9"), PTX_TOO_NEW),
        ("h100", fatbin("ptx_75:9.9", "ptx_80:8.0"), 0),
        ("h100", ptx("9.9", "sm_90"), PTX_TOO_NEW),
    ],
    ids=lambda value: "code" if isinstance(value, bytes) else None,
)
def test_code_loads_only_where_a_gpu_could_run_it(image, device, code, status):
    program = f"answer(driver.cuModuleLoadData(byref(c_void_p()), {code!r}))"
    assert image.run(program, device) == [status]
    assert bool(image.trace.texts(events.NO_KERNEL)) == bool(status)


def test_a_library_with_no_code_for_the_gpu_loads_and_gives_no_kernel(image):
    code = f"""
        library = c_void_p()
        loaded = driver.cuLibraryLoadData(byref(library), {cubin(80, abi=7)!r}, *[None] * 6)
        answer(loaded, driver.cuLibraryGetKernel(byref(c_void_p()), library, b"kernel"))
    """
    assert image.run(code) == [0, NO_KERNEL_IMAGE]


@pytest.mark.parametrize(
    ("code", "name"),
    [(cubin_with(helper=False, fp8_gemm=True), "fp8_gemm"), (fatbin("sm_90"), "")],
    ids=["cubin", "fatbin"],
)
def test_a_library_s_kernel_has_its_own_name_or_else_asking_is_a_gap(image, code, name):
    program = f"""
        import ctypes
        library, kernel, name = c_void_p(), c_void_p(), ctypes.c_char_p(b"")
        driver.cuLibraryLoadData(byref(library), {code!r}, *[None] * 6)
        driver.cuLibraryEnumerateKernels(byref(kernel), 1, library)
        answer(driver.cuKernelGetName(byref(name), kernel) == 0, name.value.decode())
    """
    assert image.run(program) == [bool(name), name]
    assert image.trace.texts(events.UNSUPPORTED) == (() if name else ("cuKernelGetName",))


@pytest.mark.parametrize(
    ("device", "stated", "status"),
    [("h100", "", PTX_TOO_NEW), ("h100", "cuda>=12.8 brand=tesla", 0), ("b200", "", 0)],
)
def test_the_driver_is_the_oldest_that_suits_the_image_and_the_gpu(
    tmp_path, monkeypatch, device, stated, status
):
    monkeypatch.setenv("NVIDIA_REQUIRE_CUDA", stated)
    program = f"answer(driver.cuModuleLoadData(byref(c_void_p()), {ptx('8.7', 'sm_80')!r}))"
    assert ToyImage(tmp_path, "12.6").run(program, device) == [status]


@needs_gcc
@pytest.mark.parametrize(("device", "status"), [("h100", 0), ("a100", NO_KERNEL_IMAGE)])
def test_a_launch_names_the_library_that_has_no_code(image, device, status):
    source = f"""
        static const unsigned char code[] = {{{",".join(map(str, fatbin("sm_90")))}}};
        static const struct {{ int magic, version; const void *code; }} w = {{0x466243B1, 1, code}};
        void *__cudaRegisterFatBinary(const void *);
        void kernel(void) {{}}
        void add(void) {{ __cudaRegisterFunction(__cudaRegisterFatBinary(&w), kernel); }}
    """
    path = gcc(image.site / "kernels.so", source, "-std=gnu89", "-shared", "-fPIC")
    code = f"""
        library = CDLL("{path}")
        library.add()
        asked = runtime.cudaFuncGetAttributes(create_string_buffer(144), library.kernel)
        noted = os.path.getsize(os.environ["BAKEPROOF_TRACE"])
        answer(asked, noted, runtime.cudaLaunchKernel(library.kernel), runtime.cudaGetLastError())
    """
    assert image.run(code, device) == [status, 0, status, status]
    assert image.trace.texts(events.NO_KERNEL) == ((str(path),) if status else ())


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"torch/version.py": "cuda = None\n"}, "not built for CUDA"),
        ({"torch/version.py": "cuda = '11.8'\n"}, "CUDA 12 and 13"),
        ({"torch/version.py": "cuda = '14.0'\n"}, "CUDA 12 and 13"),
        ({}, "no PyTorch"),
    ],
)
def test_an_image_that_they_do_not_fit_gets_the_reason(image, files, reason):
    (image.site / "torch/version.py").unlink()
    write_files(image.site, files)
    with pytest.raises(NoStandin, match=reason):
        image.set_up()


def test_a_missing_library_is_not_replaced(image, monkeypatch):
    monkeypatch.setattr("bakeproof.standins.cuda_toolkit._SYSTEM_FOLDERS", ())
    (image.site / "nvidia/lib/libcublas.so.13").rename(image.folder / "libcublas.so.13")
    with pytest.raises(NoStandin, match=r"libcublas\.so\.13 was not found"):
        image.set_up()
    monkeypatch.setenv("LD_LIBRARY_PATH", str(image.folder))
    assert "libcublas.so.13" in image.set_up().prepend["LD_PRELOAD"]


def test_the_other_machines_build_has_the_same_functions():
    here, other = (read_elf(compiled_standins(m) / cuda.LIBRARY) for m in (MACHINE, OTHER_MACHINE))
    assert other.machine == OTHER_MACHINE
    assert other.exports().default == here.exports().default


def test_the_arm_forwarder_passes_its_name_to_the_function_that_it_imports(tmp_path):
    # Enough of them that the code and the word that it reads are pages apart.
    symbols = [Symbol(f"cuFunction{number}", calls="gap") for number in range(500)]
    with write_library(tmp_path / "a.so", "a.so", symbols, "aarch64").open("rb") as file:
        elf = ELFFile(file)
        (relocation,) = elf.get_section_by_name(".rela.dyn").iter_relocations()
        text = elf.get_section_by_name(".text")
        defined = [s for s in elf.get_section_by_name(".dynsym").iter_symbols() if s["st_size"]]
        assert len(defined) == len(symbols)
        for symbol in defined:
            address = symbol["st_value"]
            code = text.data()[address - text["sh_addr"] :]
            _, _, adr, adrp, ldr, _ = struct.unpack_from("<6I", code)
            assert code[8 + immediate(adr) :].startswith(symbol.name.encode() + b"\0")
            page = (address + 12 >> 12) + immediate(adrp) << 12
            assert page + (ldr >> 10 & 0xFFF) * 8 == relocation["r_offset"]


def immediate(instruction):
    """Of ADR and ADRP, where it isn't negative."""
    return (instruction >> 5 & 0x7FFFF) << 2 | instruction >> 29 & 3
