"""Prints a dry run's outcome. usage: traced_server.py DEVICE real|simulated

With `real`, the same server gets the same requests on the machine's own GPU.
"""

import shutil
import site
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

sys.path.insert(0, "/source")

from bakeproof.dryrun import runner
from bakeproof.dryrun.outcome import dump_outcome
from bakeproof.dryrun.plan import Plan
from bakeproof.standins.setup import Setup

device, kind = sys.argv[1:]
if kind == "real":
    runner.set_up = lambda plan, folder: Setup(shims=("flashinfer_modules", "kernel_languages"))
folders = tuple(site.getsitepackages())
plan = Plan(sys.executable, shutil.which("vllm"), version("vllm"), folders, device, "/standins")
print(dump_outcome(runner.run(plan, Path(tempfile.mkdtemp()))))
