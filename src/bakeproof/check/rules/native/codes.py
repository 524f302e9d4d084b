"""The kinds of fault that the native checks report."""

from bakeproof.check.finding import Code

LIBRARY_NOT_FOUND = Code(
    "library-not-found",
    what="A program, extension or library links to a shared library that the image's loader "
    "doesn't find. It is absent, or in a folder that the loader doesn't search for that file.",
    why="The program doesn't start, or the import fails with 'cannot open shared object file'.",
    fix="If the image has a copy, add its folder to the file's run path with [[relink]]. If the "
    "host mounts it, as it does a driver, list it in the contract's [host] libraries. Otherwise "
    "install it in the final stage.",
)
LIBRARY_UNLOADABLE = Code(
    "library-unloadable",
    what="The loader would refuse a native file: it is cut short, damaged, not an ELF file, or "
    "not a shared library.",
    why="The loader stops at the first file of that name, even if a good copy comes later.",
    fix="Reinstall the package. Look for a download that was cut short, a Git LFS pointer, or a "
    "link that was copied as a text file.",
)
EXECUTABLE_STACK = Code(
    "executable-stack",
    what="A library asks for an executable stack.",
    why="From glibc 2.41 on, dlopen refuses such a library, so the import that opens it fails.",
    fix="Install a newer build, or run patchelf --clear-execstack on the file.",
)
WRONG_ARCHITECTURE = Code(
    "wrong-architecture",
    what="A program or extension is built for another architecture than the image's.",
    why="The program fails with 'exec format error', and the extension doesn't import.",
    fix="Install its build for the image's architecture. Look for a download whose address "
    "names one architecture, or a COPY from a stage for another platform.",
)
ELF_INTERPRETER_NOT_FOUND = Code(
    "elf-interpreter-not-found",
    what="The dynamic loader that a program names is not in the image. Most often the program "
    "was built for musl and the image has glibc, or the other way round.",
    why="The program fails with 'no such file or directory', although its file is there.",
    fix="Use a build for the image's C library, or a static one.",
)
PRELOAD_NOT_FOUND = Code(
    "preload-not-found",
    what="LD_PRELOAD or /etc/ld.so.preload names a library that can't be loaded.",
    why="Every program prints an error and runs without it, so an allocator or a shim that you "
    "count on is not in use.",
    fix="Install the library, or take it out of LD_PRELOAD and /etc/ld.so.preload.",
)
LOADER_CACHE_DAMAGED = Code(
    "loader-cache-damaged",
    what="/etc/ld.so.cache can't be read.",
    why="The loader ignores it, and finds no library in the folders that ld.so.conf adds.",
    fix="Run ldconfig in the final stage.",
)
SYMBOL_UNDEFINED = Code(
    "symbol-undefined",
    what="A native file uses a symbol that nothing loaded with it defines. Most often it was "
    "built for another torch or Python, or an older copy of a library is loaded first.",
    why="It fails with 'undefined symbol', when it is loaded or at the first call.",
    fix="Install a build that fits the image's libraries, rebuild it against them, or remove "
    "the older copy.",
)
SYMBOL_VERSION_NOT_FOUND = Code(
    "symbol-version-not-found",
    what="A native file needs a symbol version, such as GLIBCXX_3.4.32, that the library which "
    "gets loaded doesn't define.",
    why="The loader refuses the file with 'version not found'.",
    fix="Install a build for an older system, or a newer copy of the library. If the image has "
    "a newer copy already, remove the one that is found first.",
)
TOOLKIT_MISMATCH = Code(
    "toolkit-mismatch",
    what="A native file was built for another major version of CUDA or ROCm than the image's, "
    "which is torch's, and the loader doesn't find that version's libraries.",
    why="The file doesn't load, so the import or the feature behind it fails.",
    fix="Install the package's build for the image's toolkit.",
)
TOOLKIT_MIXED = Code(
    "toolkit-mixed",
    what="A required extension loads, but brings a second major version of CUDA or ROCm into "
    "the process.",
    why="Two runtimes in one process share no state, and the image carries both.",
    fix="Install the package's build for the image's toolkit.",
)
DRIVER_SHADOWED = Code(
    "driver-shadowed",
    what="The image holds a copy of a driver library, often a stub for the linker, where the "
    "loader finds it before the one that the host mounts.",
    why="The server sees no device, or a driver that doesn't fit the host's kernel module.",
    fix="Take the copy's folder off LD_LIBRARY_PATH, the run path or ld.so.conf. Give it to the "
    "linker alone, with LIBRARY_PATH.",
)
RUNPATH_UNSAFE = Code(
    "runpath-unsafe",
    what="A file's RPATH or RUNPATH searches the working directory, or a folder under /tmp, "
    "/var/tmp or /dev/shm.",
    why="Whoever can write there can have a library of their own loaded.",
    fix="With patchelf --set-rpath, keep only $ORIGIN and absolute folders that users can't "
    "write to.",
)
LIBRARY_PATH_UNSAFE = Code(
    "library-path-unsafe",
    what="The image's LD_LIBRARY_PATH has an empty or relative element, which means the working "
    "directory.",
    why="Whoever can write there can have a library of their own loaded into every program.",
    fix="Drop that element. `ENV LD_LIBRARY_PATH=dir:$LD_LIBRARY_PATH` leaves an empty one when "
    "the variable was unset.",
)

CODES = (
    LIBRARY_NOT_FOUND,
    LIBRARY_UNLOADABLE,
    EXECUTABLE_STACK,
    WRONG_ARCHITECTURE,
    ELF_INTERPRETER_NOT_FOUND,
    PRELOAD_NOT_FOUND,
    LOADER_CACHE_DAMAGED,
    SYMBOL_UNDEFINED,
    SYMBOL_VERSION_NOT_FOUND,
    TOOLKIT_MISMATCH,
    TOOLKIT_MIXED,
    DRIVER_SHADOWED,
    RUNPATH_UNSAFE,
    LIBRARY_PATH_UNSAFE,
)
