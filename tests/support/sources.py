"""Source trees and git repositories that build with no package index."""

import subprocess

from support.dists import write_files

_BACKEND = """
import zipfile

def build_wheel(folder, config_settings=None, metadata_directory=None):
    wheel = "{name}-{version}-{tag}.whl"
    with zipfile.ZipFile(f"{{folder}}/{{wheel}}", "w") as archive:
        archive.write("{name}.py")
        info = "{name}-{version}.dist-info"
        archive.writestr(f"{{info}}/METADATA", {metadata!r})
        archive.writestr(f"{{info}}/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        archive.writestr(f"{{info}}/RECORD", "{name}.py,,\\n")
    return wheel
"""


def write_project(folder, name, version="1.0", code="", requires=(), tag="py3-none-any"):
    lines = ["Metadata-Version: 2.2", f"Name: {name}", f"Version: {version}"]
    metadata = "\n".join([*lines, *(f"Requires-Dist: {line}" for line in requires), ""])
    system = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    backend = _BACKEND.format(name=name, version=version, tag=tag, metadata=metadata)
    files = {"pyproject.toml": system, "backend.py": backend, "PKG-INFO": metadata}
    write_files(folder, {**files, f"{name}.py": code})
    return folder


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    command = ["git", "-C", folder, *identity, "-c", "commit.gpgsign=false", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def commit(folder):
    """Commits all that is there, and lets a plain web server serve the repository."""
    git(folder, "init", "--initial-branch=main")
    git(folder, "add", "--all")
    git(folder, "commit", "--message=Change")
    git(folder, "update-server-info")
    return git(folder, "rev-parse", "HEAD")
