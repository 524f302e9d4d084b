"""Generates an image's file system of any size, in the proportions of a serving image."""

import base64
import hashlib
from pathlib import Path

from bakeproof.elf.writer import write_library

MODULES, HEADERS, EXTENSIONS, SYMBOLS = 140, 200, 3, 800
_MODULE = """
from {base}.m{number} import step as earlier

class Stage:
    def run(self, batch, *, size=1):
        return step(batch, size)

def step(batch, size=1):
    return earlier(batch, size=size) if size else Stage().run(batch, size=2)
"""


def write_tree(root: Path, packages: int) -> int:
    """Each package requires, calls and links to another. Returns the number of files."""
    prefix = root / "usr/local"
    site = prefix / "lib/python3.13/site-packages"
    _write(prefix / "bin/python3.13", "").chmod(0o755)
    _write(site.parent / "os.py", "")
    return sum(_write_package(site, number) for number in range(packages))


def _write_package(site: Path, index: int) -> int:
    name, base = f"pkg{index}", f"pkg{index // 2}"
    folder, info = site / name, site / f"{name}-1.0.dist-info"
    files = [_write(folder / "__init__.py", f"import {base}\nfrom {name} import _ext0\n")]
    for number in range(MODULES):
        source = _MODULE.format(base=base, number=number) if index else "def step(b, size=1): ..."
        files.append(_write(folder / f"m{number}.py", source))
    files += [
        _write(folder / f"include/h{number}.h", "int f(void);\n") for number in range(HEADERS)
    ]

    symbols = [f"{name}_{number}" for number in range(SYMBOLS)]
    files.append(write_library(folder / f"lib{name}.so", f"lib{name}.so", symbols))
    for number in range(EXTENSIONS):
        extension = write_library(
            folder / f"_ext{number}.so",
            None,
            [f"PyInit__ext{number}"],
            needed=[f"lib{name}.so", f"lib{base}.so"],  # The second is loaded by an import.
            runpath="$ORIGIN",
            imports=[*symbols[:200], f"{base}_0"],
        )
        files.append(extension)

    requires = f"Requires-Dist: {base}\n" if index else ""
    files.append(_write(info / "METADATA", f"Name: {name}\nVersion: 1.0\n{requires}"))
    _write(info / "RECORD", "".join(_record_row(site, file) for file in files))
    return len(files) + 1


def _record_row(site: Path, file: Path) -> str:
    data = file.read_bytes()
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
    return f"{file.relative_to(site)},sha256={digest},{len(data)}\n"


def _write(path: Path, text: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path
