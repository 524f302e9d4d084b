"""Prints each library on which bakeproof's reader and cuobjdump differ, and then a count."""

import re
import subprocess
import sysconfig
from collections import Counter
from pathlib import Path

from bakeproof.elf.device_code import read_device_code

SITE = Path(sysconfig.get_path("purelib"))
CUOBJDUMP = SITE / "triton/backends/nvidia/bin/cuobjdump"


def theirs(library):
    command = [CUOBJDUMP, "--all-fatbin", "--list-elf", "--list-ptx", library]
    listing = subprocess.run(command, capture_output=True, text=True).stdout
    return Counter(re.findall(r"^(ELF|PTX) file.*\.sm_(\d+)([af]?)\.\w+$", listing, re.MULTILINE))


def ours(library):
    found = Counter()
    for target, count in read_device_code(library).items():
        if kind := {"sm": "ELF", "ptx": "PTX"}.get(target.kind):
            # cuobjdump names machine code for a family as it does that for its first member.
            suffix = "" if (kind, target.suffix) == ("ELF", "f") else target.suffix
            found[kind, str(target.capability), suffix] += count
    return found


agreed = 0
for library in sorted(SITE.rglob("*.so*")):
    if library.is_file() and not library.is_symlink():
        expected, found = theirs(library), ours(library)
        if expected != found:
            print(library, "missed", dict(expected - found), "invented", dict(found - expected))
        elif found:
            agreed += 1
print(agreed)
