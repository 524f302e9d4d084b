"""Keeps the bytecode of changed modules true."""

import base64
import json
import os
import posixpath
import subprocess
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from bakeproof.core.errors import BakeproofError, FaultError
from bakeproof.patch.hunks import encode
from bakeproof.patch.package import Package

# Run by the environment's own Python. The files are checked by hash (PEP 552), so they are
# reproducible, and stay valid when a layer's timestamps are rewritten.
_COMPILER = """
import base64, importlib.util, json, marshal, sys

def build(path, source, level):
    code = compile(source, path, "exec", dont_inherit=True, optimize=level)
    header = importlib.util.MAGIC_NUMBER + b"\\3\\0\\0\\0" + importlib.util.source_hash(source)
    return base64.b64encode(header + marshal.dumps(code)).decode()

results = []
for path, source in json.load(sys.stdin):
    try:
        results.append([build(path, base64.b64decode(source), level) for level in range(3)])
    except (SyntaxError, ValueError) as error:
        results.append(str(error))
json.dump([sys.implementation.cache_tag, results], sys.stdout)
"""


@dataclass
class Bytecode:
    fresh: dict[str, bytes] = field(default_factory=dict)
    stale: list[str] = field(default_factory=list)


def plan_bytecode(package: Package) -> Bytecode:
    """New bytecode where there was some. Under another root, the old is only removed."""
    modules = {name: file for name, file in package.changes.items() if name.endswith(".py")}
    cached = {name: _cached_files(package, name) for name in modules}
    plan = Bytecode()
    sources = {name: file.text for name, file in modules.items() if file}
    if sources and package.root.is_live:
        tag, results = _compile(package, sources)
        for name, result in results.items():
            if isinstance(result, str):
                _require_was_broken(package, name, result)
                continue
            for suffix, code in zip(("", ".opt-1", ".opt-2"), result, strict=True):
                path = f"{_cache_prefix(package, name)}{tag}{suffix}.pyc"
                if path in cached[name] or (not suffix and _wants_bytecode(package, name)):
                    plan.fresh[path] = base64.b64decode(code)
    plan.stale = [path for paths in cached.values() for path in paths if path not in plan.fresh]
    return plan


def _cache_prefix(package: Package, name: str) -> str:
    source = PurePosixPath(package.path(name))
    return f"{package.root.destination(str(source.parent / '__pycache__'))}/{source.stem}."


def _cached_files(package: Package, name: str) -> list[str]:
    prefix = _cache_prefix(package, name)
    folder = posixpath.dirname(prefix)
    paths = (f"{folder}/{entry}" for entry in package.root.listdir(folder))
    return [path for path in paths if path.startswith(prefix) and path.endswith(".pyc")]


def _wants_bytecode(package: Package, name: str) -> bool:
    """A new module gets bytecode if its package has some."""
    top = name.partition("/")[0]
    is_new = package.on_disk(name) is None
    return is_new and bool(_cached_files(package, f"{top}/__init__.py"))


def _compile(package: Package, sources: dict[str, str]) -> tuple[str, dict[str, str | list[str]]]:
    request = [
        (package.path(name), base64.b64encode(encode(text)).decode())
        for name, text in sources.items()
    ]
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(
        [package.python.executable, "-B", "-S", "-W", "ignore", "-c", _COMPILER],
        input=json.dumps(request),
        env={**env, "PYTHONHASHSEED": "0"},
        cwd="/",
        capture_output=True,
        text=True,
        errors="replace",
    )
    if result.returncode:
        raise BakeproofError(
            f"{package.python.executable} can't compile the patched files: {result.stderr.strip()}",
            fix="for a tree that can't run on this machine, use --root",
        )
    tag, results = json.loads(result.stdout)
    return tag, dict(zip(sources, results, strict=True))


def _require_was_broken(package: Package, name: str, problem: str) -> None:
    """Packages ship templates that aren't valid Python, but a patch must not make one."""
    before = package.on_disk(name)
    if before is None or not isinstance(_compile(package, {name: before.text})[1][name], str):
        raise FaultError(
            f"the patches leave {name} of {package} with a syntax error: {problem}; "
            "nothing was changed",
            fix=f"correct the patch that changes {name}",
        )
