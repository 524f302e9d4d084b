"""Puts `bakeproof` on an image's PATH, outside site-packages, for `doctor` and `check --here`.

Only files that differ are written, so over an image that already has it this adds nothing.
"""

import sys
from pathlib import Path

from bakeproof.core.shipped import PACKAGES, shipped_files

_LIBRARY = Path("/opt/bakeproof")
_LAUNCHER = Path("/usr/local/bin/bakeproof")


def copy_self(source: Path, library: Path, launcher: Path) -> None:
    files = shipped_files(source / package for package in PACKAGES)
    wanted = {library / name: file.read_bytes() for name, file in files.items()}
    for stale in {file for file in library.rglob("*") if file.is_file()} - wanted.keys():
        stale.unlink()
    # -IS: a broken site-packages, which doctor may be asked about, must not stop it.
    wanted[launcher] = (
        f"#!{sys.executable} -IBS\n"
        f"import sys\n\nsys.path.insert(0, {str(library)!r})\n"
        "from bakeproof.cli.main import main\n\nsys.exit(main())\n"
    ).encode()
    for file, content in wanted.items():
        if not file.is_file() or file.read_bytes() != content:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
            file.chmod(0o755 if file == launcher else 0o644)


if __name__ == "__main__":
    copy_self(Path(__file__).parents[2], _LIBRARY, _LAUNCHER)
