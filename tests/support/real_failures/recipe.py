"""A case, and the Dockerfile lines that cases are made of."""

import json
import textwrap
from dataclasses import dataclass
from pathlib import Path

from support.cli import REPOSITORY
from support.images import build_image

RUN = """
ARG DEBIAN_MIRROR PACKAGE_INDEX CONDA_CHANNEL
RUN --mount=from=bin,target=/run/bin --mount=from=tools,source=/tools,target=/tools \\
    --mount=source=conda.py,target=/run/conda.py --mount=type=secret,id=ca"""
UV = '/run/bin/with-network /tools/bin/uv pip install --quiet --python "$(command -v python)"'
VENV = "\nRUN python3 -m venv /opt/venv\nENV PATH=/opt/venv/bin:$PATH"

_TOOLS = """
ARG PACKAGE_INDEX
RUN --mount=from=bin,target=/run/bin --mount=type=secret,id=ca python3 -m venv /tools \\
    && /run/bin/with-network /tools/bin/pip install --quiet --no-cache-dir uv py-rattler
"""
_FIRST_REQUEST = Path(__file__).parents[1] / "in_image/first_request.py"


@dataclass(frozen=True)
class Case:
    broken: str  # Dockerfile lines
    fix: str  # more of them, which do what the finding advises
    proof: tuple[str, ...]  # a command that fails before the fix, and passes after it
    code: str
    cause: str  # words of the finding
    advice: str  # words of its fix
    severity: str = "error"
    target: str = ""  # the bake target that it builds on, if not on plain Python
    passes: tuple[str, ...] = ()  # what the healthy image must be seen to do
    # The packages that have true errors in both images, such as requirements that were left out.
    at_fault: tuple[str, ...] = ()


def build(docker, tag, python_image, base, steps):
    dockerfile = f"FROM {python_image} AS tools{_TOOLS}FROM {base}{steps}"
    scripts = f"--build-context=bin={REPOSITORY}/dockerfiles/tools/bin"
    return build_image(docker, tag, dockerfile, REPOSITORY / "src/bakeproof/install", scripts)


def pip(packages, as_of=""):
    """`as_of` is a day: whatever isn't pinned is taken as it was then."""
    return f"{RUN} {UV} {packages}" + (f" --exclude-newer {as_of}" if as_of else "")


def apt(packages):
    return f"{RUN} /run/bin/apt-install {packages}"


def conda(*specs):
    lock = "".join(f"require {spec}\\n" for spec in specs)
    install = "/run/bin/with-network /tools/bin/python -P /run/conda.py install"
    return (
        f"{RUN} printf '{lock}' > /tmp/lock && {install} /tmp/lock /opt/conda"
        "\nENV PATH=/opt/conda/bin:$PATH"
    )


def file(path, text):
    return f"\nCOPY <<'END' {path}\n{textwrap.dedent(text).strip()}\nEND"


def cmd(line):
    return f"\nCMD {json.dumps(line.split())}"


def python(source):
    return ("python", "-c", source)


def answers(line, url, body=""):
    return (*python(_FIRST_REQUEST.read_text()), url, body, *line.split())


PYTHON_3_10 = conda("python=3.10", "pip")
