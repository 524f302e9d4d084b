"""Each fault beside its healthy twin. Running the twin proves which of the two it is.

A case builds the fixture and returns the words that the broken one's only error must hold.
Well-known libraries get version numbers that this machine can't have installed.
"""

import os

import pytest

from bakeproof.check.rules.native import check_native
from bakeproof.elf.writer import Symbol
from support.native import (
    EXTENSION_SUFFIX,
    OTHER_MACHINE,
    World,
    calls,
    errors,
    needs_gcc,
    package,
    rpath,
    runpath,
    text_of,
    torch,
)

pytestmark = needs_gcc
CASES = []
MAIN = "int main(void) { return use(); }"
TORCH_SYMBOL = "_ZN3c106detail14torchCheckFailEPKcS2_jRKSs"


def case(build):
    CASES.append(build)
    return build


# Loader path


@case
def no_origin(world, broken):
    library = world.library("lib/libfoo.so.1")
    world.program(library, *([] if broken else [runpath("$ORIGIN/../lib")]))
    return "library libfoo.so.1 not found", "(no RUNPATH)", 'add = ["$ORIGIN/../lib"]'


@case
def doubled_dollar(world, broken):
    world.program(world.library("lib/libfoo.so"), runpath("$" * broken + "$ORIGIN/../lib"))
    return "libfoo.so not found", "escaped once too often"


@case
def path_into_a_build_folder(world, broken):
    folder = "/build/out" if broken else world.home / "lib"
    world.program(world.library("lib/libfoo.so"), runpath(folder))
    return "libfoo.so not found", "searched RUNPATH (/build/out), ld.so.cache"


@case
def path_set_only_in_bashrc(world, broken):
    world.program(world.library("lib/libfoo.so"))
    (world.home / ".bashrc").write_text(f"export LD_LIBRARY_PATH={world.home}/lib")
    world.env |= {"HOME": str(world.home), "LD_LIBRARY_PATH": "" if broken else f"{world.home}/lib"}
    return "libfoo.so not found", ".bashrc adds"


@case
def runpath_is_not_inherited(world, broken):
    world.library("lib/libchild.so")
    parent = world.library("lib/libparent.so", needed=["libchild.so"])
    world.program(parent, (runpath if broken else rpath)("$ORIGIN/../lib"))
    return "libchild.so not found", "only RPATH is inherited", "app -> ", 'add = ["$ORIGIN"]'


@case
def a_runpath_turns_inheritance_off(world, broken):
    world.library("lib/libchild.so")
    own = {"runpath" if broken else "rpath": "/elsewhere"}
    world.program(
        world.library("lib/libp.so", needed=["libchild.so"], **own), rpath("$ORIGIN/../lib")
    )
    return ("libchild.so not found",)


@case
def origin_of_a_linked_library_is_the_links_folder(world, broken):
    world.library("real/libchild.so" if broken else "lib/libchild.so")
    real = world.library("real/libp.so", needed=["libchild.so"], runpath="$ORIGIN")
    (world.home / "lib").mkdir(exist_ok=True)
    (world.home / "lib/libp.so").symlink_to(real)
    world.program(real, runpath("$ORIGIN/../lib"))
    return "libchild.so not found", 'add = ["$ORIGIN/../real"]'


@case
def origin_of_a_linked_program_is_its_real_folder(world, broken):
    program = world.program(
        world.library("bin/libfoo.so" if broken else "libfoo.so"), runpath("$ORIGIN")
    )
    program.symlink_to(program.rename(world.home / "app"))
    return ("libfoo.so not found",)


@case
def soname_link_left_out(world, broken):
    real = world.library("lib/libfoo.so.1.2", soname="libfoo.so.1")
    world.program(real, runpath(real.parent))
    if not broken:
        real.with_name("libfoo.so.1").symlink_to(real.name)
    return "libfoo.so.1 not found", "ln -s libfoo.so.1.2"


@case
def dangling_link(world, broken):
    real = world.library("real/libfoo.so")
    world.program(real, runpath("$ORIGIN"))
    (world.home / "bin/libfoo.so").symlink_to(real)
    if broken:
        real.unlink()
    return "libfoo.so not found", "leads nowhere"


@case
def needed_by_a_build_path(world, broken):
    library = world.library("build/libfoo.so", soname=None)
    world.program(library)
    if broken:
        library.rename(world.home / "libfoo.so")
    return "build/libfoo.so not found", "--replace-needed"


@case
def torch_imported_too_late(world, broken):
    lines = ["import torch", "from . import _C"]
    extension = world.extension("_C", calls("tensor"), torch(world))
    package(world, extension, "\n".join(lines[::-1] if broken else lines))
    return "libtorch_cpu.so not found", "nothing imports torch before"


@case
def torch_imported_only_for_type_checks(world, broken):
    init = "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    import torch\n"
    init += "def later():\n    import torch\n" + ("" if broken else "later()\n")
    package(world, world.extension("_C", calls("tensor"), torch(world)), init)
    return ("libtorch_cpu.so not found",)


@case
def torch_does_not_help_a_program(world, broken):
    library = torch(world)
    package(world, world.extension("_C", "", library), "import torch")
    world.program(library, *([] if broken else [runpath(library.parent)]))
    return "libtorch_cpu.so not found", "bin/app"


@case
def interpreter_of_a_script(world, broken):
    library = world.library("bin/libfoo.so")
    script = world.program(library, runpath("/gone" if broken else "$ORIGIN"))
    script.write_text(f"#!{script.rename(world.home / 'bin/shell')}\n")
    script.chmod(0o755)
    return "libfoo.so not found", "bin/app -> ", "bin/shell"


# Missing system library


@case
def system_library_behind_a_swallowed_import(world, broken):
    library = world.library("system/libmlx5.so.91")
    extension = world.extension("_C", "", library)
    init = "try:\n    from . import _C\nexcept ImportError:\n    pass"
    package(world, extension, init, files={"pkg/_D.so": world.extension("_D", "", library)})
    world.env["LD_LIBRARY_PATH"] = str(library.parent)
    if broken:
        library.unlink()
    return "libmlx5.so.91 not found", "ibverbs-providers", "also in", "pkg._"


@case
def system_library_of_a_dependency(world, broken):
    library = world.library("system/libnuma.so.91")
    package(world, world.extension("_C", "", library, runpath(library.parent)), name="dep")
    world.venv.install("top", files={"top.py": "def run():\n    import dep._C"}, requires=["dep"])
    world.require("import top; top.run()", distributions=["top"])
    if broken:
        library.unlink()
    return "libnuma.so.91 not found", "top -> dep -> dep._C"


@case
def reached_from_a_required_import(world, broken):
    library = world.library("system/libfoo.so.2")
    package(world, world.extension("_C", "", library, runpath(library.parent)), name="dep")
    world.venv.install("top", files={"top.py": "from dep import (\n    _C,\n)"})
    world.require("import top", distributions=[], imports=("top",))
    if broken:
        library.unlink()
        world.library("system/libfoo.so.3")
    return "libfoo.so.2 not found", "top -> dep._C", "there only as libfoo.so.3"


@case
def opened_with_ctypes_on_first_use(world, broken):
    ops = world.library("ops.so", needed=["libgone.so"] * broken)
    code = "import ctypes\ndef run():\n    ctypes.CDLL(__path__[0] + '/libops.so')"
    world.venv.install("pkg", files={"pkg/__init__.py": code, "pkg/libops.so": ops.read_bytes()})
    ops.unlink()
    world.require("import pkg; pkg.run()", distributions=["pkg"])
    return "libgone.so not found", "pkg/libops.so"


@case
def program_behind_a_launcher(world, broken):
    program = world.program(world.library("libfoo.so"), runpath("/gone" if broken else world.home))
    scripts = {"entry_points.txt": "[console_scripts]\nmaster = pkg:main"}
    world.venv.install("pkg", files={"pkg/master": program.read_bytes()}, metadata=scripts)
    program.unlink()
    (world.venv.site / "pkg/master").chmod(0o755)
    world.require([world.venv.site / "pkg/master"], distributions=["pkg"], commands=())
    return "libfoo.so not found", "pkg/master"


def bundle_a_program(world, broken, source=""):
    program = world.program(world.library("libfoo.so"), runpath("/gone" if broken else world.home))
    world.venv.install("pkg", files={"pkg/__init__.py": source, "pkg/agent": program.read_bytes()})
    program.unlink()
    (world.venv.site / "pkg/agent").chmod(0o755)
    world.require([world.venv.site / "pkg/agent"], distributions=["pkg"], commands=())


@case
def program_inside_a_named_distribution(world, broken):
    bundle_a_program(world, broken)
    return "libfoo.so not found", "pkg/agent"


@pytest.mark.parametrize(("source", "count"), [("", 0), ("AGENT = f'{__path__[0]}/agent'", 1)])
def test_an_inferred_contract_needs_only_the_programs_that_a_package_names(tmp_path, source, count):
    world = World(tmp_path)
    bundle_a_program(world, True, source)
    found = check_native(world.subject(), is_inferred=True)
    assert (len(found), len(errors(found))) == (1, count)


def test_a_program_inside_a_mere_dependency_is_a_warning(tmp_path):
    world = World(tmp_path)
    bundle_a_program(world, broken=True)
    world.venv.install("top", requires=["pkg"])
    world.require("", distributions=["top"])
    found = world.check()
    assert (len(found), errors(found)) == (1, [])


@case
def another_c_librarys_interpreter(world, broken):
    world.program(*["-Wl,--dynamic-linker=/lib/ld-absent.so.1"] * broken)
    return ("program interpreter /lib/ld-absent.so.1 not found",)


@case
def a_name_that_only_starts_like_a_drivers(world, broken):
    library = world.library("libcudart.so.93")
    world.program(library, runpath(world.home))
    world.contract["host_libraries"] = ("libcuda.so.1",)
    if broken:
        library.unlink()
    return ("libcudart.so.93 not found",)


# Damaged files


def damage(change, *words):
    def damaged_library(world, broken):
        library = world.compiled("lib/libfoo.so", "char big[99999] = {1}; int f(void) {return 0;}")
        world.program(library, runpath(library.parent), source=calls("f") + MAIN)
        if broken:
            change(library)
        return "libfoo.so can't be loaded", *words

    return damaged_library


case(damage(lambda path: os.truncate(path, 9000), "cut short"))
case(damage(lambda path: os.truncate(path, 0), "isn't an ELF file"))
case(damage(lambda path: path.write_text("version git-lfs\n" * 9), "isn't an ELF file"))


@case
def damaged_extension(world, broken):
    package(world, world.extension("_C")[: 2000 if broken else None])
    return "can't be loaded", "reinstall pkg"


# Toolkit mix


def toolkit(names, *words):
    def toolkit_mix(world, broken):
        own, other = (world.library(f"toolkit/{name}") for name in names)
        package(world, world.extension("_C", "", other if broken else own, runpath(own.parent)))
        other.unlink()
        return "toolkit", "install a build of pkg", *words

    return toolkit_mix


case(toolkit(["libcudart.so.93", "libcudart.so.92"], "built for CUDA 92, in a CUDA 93 image"))
case(toolkit(["libcudart.so.92", "libcublas.so.93"], "built for CUDA 93, in a CUDA 92 image"))
case(toolkit(["libamdhip64.so.97", "libamdhip64.so.96"], "built for ROCm 96"))


# ABI


@case
def built_for_another_torch(world, broken):
    library = torch(world, ["tensor"] if broken else [TORCH_SYMBOL])
    package(world, world.extension("_C", calls(TORCH_SYMBOL), library), "import torch")
    return f"symbol undefined symbol {TORCH_SYMBOL}", "another torch"


@case
def built_for_another_python(world, broken):
    package(world, world.extension("_C", calls("PyNot_There" if broken else "PyErr_Occurred")))
    return "undefined symbol PyNot_There", "another Python"


@case
def built_for_a_newer_glibc(world, broken):
    future = world.library("build/libc.so.6", [Symbol("novel", version="GLIBC_9.99")])
    extension = world.extension("_C", *[calls("novel"), "-nostdlib", future] * broken)
    future.unlink()
    package(world, extension)
    return "version GLIBC_9.99 not found in libc.so.6", "a newer glibc", "which ends at GLIBC_2."


def versioned_library(world, folder, newest):
    symbols = [Symbol(f"f{n}", version=f"GLIBCXX_3.4.{n}") for n in range(9, newest + 1)]
    return world.library(f"{folder}/libcxx.so.6", symbols)


@case
def an_older_copy_comes_first_on_the_path(world, broken):
    old, new = versioned_library(world, "old", 11), versioned_library(world, "new", 12)
    world.program(new, runpath(new.parent), source=calls("f12") + MAIN)
    world.env["LD_LIBRARY_PATH"] = str(old.parent) * broken
    return "version GLIBCXX_3.4.12 not found", "old/libcxx.so.6, which ends at GLIBCXX_3.4.11"


@case
def an_older_copy_is_loaded_already(world, broken):
    old, new = versioned_library(world, "old", 11), versioned_library(world, "new", 12)
    package(world, world.extension("_C", "", old, runpath(old.parent)), name="first")
    extension = world.extension("_C", calls("f12"), new, runpath(new.parent))
    package(world, extension, "import first._C" * broken)
    return "version GLIBCXX_3.4.12 not found", "old/libcxx.so.6"


@case
def symbol_moved_to_another_version(world, broken):
    library = world.library("libfoo.so", [Symbol("f", version="V1")])
    world.program(library, runpath(world.home), source=calls("f") + MAIN)
    world.library("libfoo.so", [Symbol("f", version="V2" if broken else "V1")], versions=["V1"])
    return "undefined symbol f", "at the first call"


@case
def variable_that_a_program_copies(world, broken):
    library = world.library("libfoo.so", [Symbol("counter", size=4)])
    source = "extern int counter; int main(void) { return counter; }"
    world.program(library, runpath(world.home), "-no-pie", "-fno-pic", source=source)
    if broken:
        world.library("libfoo.so")
    return ("undefined symbol counter",)


@case
def preloaded_without_rtld_global(world, broken):
    provider = world.library(world.venv.site / "pkg/libcore.so", ["core"])
    mode = "" if broken else ", ctypes.RTLD_GLOBAL"
    init = f"import ctypes\nctypes.CDLL(__path__[0] + '/{provider.name}'{mode})"
    package(world, world.extension("_C", calls("core")), init)
    return ("undefined symbol core",)


@case
def symbol_from_ld_preload(world, broken):
    package(world, world.extension("_C", calls("je_malloc")))
    world.env["LD_PRELOAD"] = str(world.library("libjemalloc.so.2", ["je_malloc"])) * (not broken)
    return ("undefined symbol je_malloc",)


# CPU architecture


def set_machine(path):
    with open(path, "r+b") as file:
        file.seek(18)
        file.write({"x86_64": b"\x3e\0", "aarch64": b"\xb7\0"}[OTHER_MACHINE])


@case
def program_for_another_machine(world, broken):
    program = world.program()
    if broken:
        set_machine(program)
    return (f"app is built for {OTHER_MACHINE}",)


@case
def extension_for_another_machine(world, broken):
    package(world, world.extension("_C"))
    if broken:
        set_machine(world.venv.site / f"pkg/_C{EXTENSION_SUFFIX}")
    return (f"is built for {OTHER_MACHINE}",)


@case
def library_for_another_machine(world, broken):
    own = world.library("second/libfoo.so")
    world.program(own, runpath(f"{world.home}/first:{own.parent}"))
    world.library("first/libfoo.so", machine=OTHER_MACHINE)
    if broken:
        own.unlink()
    return "libfoo.so not found", f"first, built for {OTHER_MACHINE}"


# Driver shadowing. The real driver's function returns 0, and is found last, as a mounted one is.


def driver(world, name, folder, *flags):
    stub = world.library(f"{folder}/{name}", [Symbol("init", 34)])
    real = world.library(world.home.parent / "host" / name, ["init"])
    world.program(stub, *flags, runpath(real.parent), source=calls("init") + MAIN)
    world.contract["host_libraries"] = (name,)
    return stub


@case
def stub_on_the_library_path(world, broken):
    stub = driver(world, "libcuda.so.1", "cuda/stubs")
    world.env["LD_LIBRARY_PATH"] = f"/usr/local/nvidia/lib64:{stub.parent if broken else '/opt'}"
    return "driver the image's own libcuda.so.1 hides", "cuda/stubs", "found by LD_LIBRARY_PATH"


@case
def stub_on_a_run_path(world, broken):
    driver(world, "libascend_hal.so", "devlib", *[runpath("$ORIGIN/../devlib")] * broken)
    return "libascend_hal.so hides", "found by RUNPATH of"


@case
def copy_of_a_driver_that_only_the_contract_knows(world, broken):
    stub = driver(world, "libhlthunk.so", "lib")
    world.env["LD_LIBRARY_PATH"] = str(stub.parent) * broken
    return ("libhlthunk.so hides",)


@pytest.mark.parametrize("build", CASES)
def test_the_broken_twin_fails_and_its_one_error_names_the_culprit(tmp_path, build):
    world = World(tmp_path)
    words = build(world, broken=True)
    assert world.run().returncode != 0
    found = [text_of(finding) for finding in errors(world.check())]
    assert len(found) == 1, found
    assert [word for word in words if word not in found[0]] == [], found[0]


@pytest.mark.parametrize("build", CASES)
def test_the_healthy_twin_runs_and_passes(tmp_path, build):
    world = World(tmp_path)
    build(world, broken=False)
    result = world.run()
    assert result.returncode == 0, result.stderr
    assert errors(world.check()) == []
