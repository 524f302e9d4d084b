"""The one place that runs patchelf."""

import os
import shutil
import subprocess
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from bakeproof.core.errors import BakeproofError
from bakeproof.relink.run_path import RunPath


@dataclass(frozen=True)
class Patchelf:
    program: str

    @classmethod
    def find(cls) -> "Patchelf":
        """The one on PATH, or else the one installed beside bakeproof."""
        program = shutil.which("patchelf") or shutil.which(
            "patchelf", path=sysconfig.get_path("scripts")
        )
        if program is None:
            raise BakeproofError(
                "relink needs patchelf, which is not on PATH", fix="pip install patchelf"
            )
        return cls(program)

    def set_run_path(self, file: Path, run_path: RunPath, shown_as: str) -> None:
        # Unless forced, patchelf turns RPATH into RUNPATH, which libraries don't inherit.
        options = ["--force-rpath"] if run_path.tag == "RPATH" else []
        result = subprocess.run(
            [self.program, *options, "--set-rpath", str(run_path), os.path.abspath(file)],
            capture_output=True,
            text=True,
            errors="replace",
        )
        if result.returncode:
            reason = result.stderr.strip() or f"exit status {result.returncode}"
            raise BakeproofError(f"patchelf can't set the run path of {shown_as}: {reason}")
