"""A team's folder, and a bakeproof whose recipes have one tiny target to build it on."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from support.dists import write_files
from support.recipes import copy_recipes
from support.tiny_stack import CONTRACT, PATCH, RELINK

TINY_TARGET = """
target "{name}" {{
  inherits = ["_overlay"]
  contexts = {{ base = "docker-image://{base}" }}
  tags     = ["${{IMAGE}}:{name}"]
  args     = {{
    CONTRACT      = "tiny/contract.toml"
    REQUIREMENTS  = "tiny/requirements.txt"
    LOCK          = "tiny/tiny.lock"
    EXPECTED_VLLM = "0.23.0"
  }}
  labels = {{ "bakeproof.target" = "{name}" }}
}}
"""
# Its context is what our own patch leaves.
TEAM_PATCH = """\
Description: Say goodbye too
---
--- a/vllm/greeting.py
+++ b/vllm/greeting.py
@@ -1 +1,2 @@
 GREETING = "hello"
+FAREWELL = "bye"
"""


def tiny_release(folder, base):
    """A source tree of bakeproof with the targets `tiny` and `other`. It still needs its lock."""
    copy_recipes(folder)
    with (folder / "docker-bake.hcl").open("a") as bake_file:
        bake_file.writelines(TINY_TARGET.format(name=name, base=base) for name in ("tiny", "other"))
    shutil.rmtree(folder / "patches")
    files = {
        "patches/vllm/001_greeting.patch": PATCH,
        "dockerfiles/tiny/contract.toml": CONTRACT + RELINK,
        "dockerfiles/tiny/requirements.txt": "ours==1.0\n",
        "dockerfiles/tiny/tiny.in": "-r requirements.txt\n",
    }
    write_files(folder, files)
    return folder


@dataclass
class Team:
    path: Path
    env: dict = field(default_factory=dict)
    program: tuple = (sys.executable, "-m", "bakeproof")

    def run(self, *args, status=0, cwd=None):
        result = subprocess.run(
            [*self.program, *map(str, args)],
            cwd=cwd or self.path,
            env={**os.environ, **self.env},
            input="",
            capture_output=True,
            text=True,
        )
        assert result.returncode == status, result.stdout[-4000:] + result.stderr[-8000:]
        assert "Traceback" not in result.stderr or status == 1
        return result

    def new(self, base, tag):
        self.run("new", self.path, "--from", base, "--tag", tag, cwd=self.path.parent)
        return self

    def build(self, *args):
        (image,) = json.loads(self.run("build", "--format=json", *args).stdout)["images"]
        return image

    def add(self, files):
        """Adds text at the end of each file."""
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            with (self.path / name).open("a") as file:
                file.write(text)

    def add_to_system_stage(self, lines):
        file = self.path / "Dockerfile"
        start = "FROM base AS system\n"
        file.write_text(file.read_text().replace(start, f"{start}{lines}\n"))
