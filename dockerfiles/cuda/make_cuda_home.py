"""Lays NVIDIA's wheels out as the toolkit folder that run-time compilers expect.

The wheels have no lib64, no unversioned library names and no link-time driver library.
"""

import re
import subprocess
import sys
import sysconfig
from pathlib import Path


def link_toolkit(wheels: Path, home: Path) -> None:
    (home / "lib64").mkdir(parents=True)
    for folder in wheels.iterdir():
        if folder.name != "lib":
            (home / folder.name).symlink_to(folder)
    for library in sorted((wheels / "lib").iterdir()):
        for name in {library.name, re.sub(r"\.so\..*", ".so", library.name)}:
            if not (home / "lib64" / name).exists():
                (home / "lib64" / name).symlink_to(library)


def write_link_time_driver(header: Path, stubs: Path) -> None:
    """A library for `-lcuda`. It lies off the loader's path, under a name that nothing loads."""
    text = header.read_text(errors="replace")
    names = set(re.findall(r"\bcu[A-Z]\w+", text))
    for suffix in ("ptds", "ptsz"):
        per_thread = re.findall(rf"__CUDA_API_{suffix.upper()}\((cu\w+)\)", text)
        names.update(f"{name}_{suffix}" for name in per_thread)
    stub_library_error = 34
    source = "".join(f"int {n}(void) {{ return {stub_library_error}; }}\n" for n in sorted(names))
    stubs.mkdir()
    command = ["cc", "-shared", "-s", "-Wl,-soname,libcuda.so.1", "-xc", "-"]
    subprocess.run([*command, "-o", stubs / "libcuda.so"], input=source, text=True, check=True)


if __name__ == "__main__":
    cuda_home = Path(sys.argv[1])
    (toolkit,) = Path(sysconfig.get_path("purelib")).glob("nvidia/cu[0-9]*")
    link_toolkit(toolkit, cuda_home)
    write_link_time_driver(toolkit / "include/cuda.h", cuda_home / "lib64/stubs")
