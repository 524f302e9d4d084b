"""Finds an image's Python and tells its version, machine and folders without running it."""

import contextlib
import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from bakeproof.core import architectures
from bakeproof.core.image_paths import DEFAULT_PATH
from bakeproof.core.image_text import read_bytes, read_text
from bakeproof.core.rootfs import Root
from bakeproof.elf.header import MAX_HEADER_BYTES, DamagedElf, is_elf, parse_header

_PROGRAM = re.compile(r"python(3\.\d{1,2}t?)")
_RELEASE = re.compile(r"(3)\.(\d{1,2})(?:\.(\d{1,3}))?")


@dataclass(frozen=True)
class PythonInstall:
    executable: str
    version: tuple[int, ...]  # with the micro version where the image tells it
    free_threaded: bool
    machine: str  # as `uname -m` spells it; empty if unknown
    prefix: str  # the venv, where there is one
    stdlib: str
    site_dirs: tuple[str, ...]  # in the order that `site` adds them, existing or not


def find_python(root: Root, env: Mapping[str, str], executable: str | None) -> PythonInstall | None:
    """The Python named by `executable`, or else the one that `python3` or `python` starts."""
    for candidate in _candidates(root, env, executable):
        if root.is_file(candidate) and (install := _describe(root, env, candidate)):
            return install
    return None


def _candidates(root: Root, env: Mapping[str, str], executable: str | None) -> Iterator[str]:
    if executable and "/" in executable:
        yield _behind_shim(root, env, executable)
        return
    folders = [f.rstrip("/") for f in env.get("PATH", DEFAULT_PATH).split(":") if f[:1] == "/"]
    folders += [f"{env[name]}/bin" for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if env.get(name)]
    for folder in folders:
        for name in [executable] if executable else ["python3", "python"]:
            yield _behind_shim(root, env, f"{folder}/{name}")
    if not executable:
        for folder in folders:
            names = [name for name in root.listdir(folder) if _PROGRAM.fullmatch(name)]
            yield from (f"{folder}/{name}" for name in sorted(names, key=_release, reverse=True))


def _behind_shim(root: Root, env: Mapping[str, str], path: str) -> str:
    """The interpreter that a pyenv shim would start."""
    home, shims, name = path.rpartition("/shims/")
    if shims:
        chosen = env.get("PYENV_VERSION", "").split(":")[0] or read_text(root, f"{home}/version")
        wanted = next(iter(chosen.split()), "")
        installed = root.listdir(f"{home}/versions")
        matches = [v for v in installed if v == wanted or v.startswith(f"{wanted}.")]
        if matches:
            return f"{home}/versions/{max(matches, key=_release)}/bin/{name}"
    return path


def _release(text: str) -> tuple[int, ...]:
    match = _RELEASE.search(text)
    return tuple(int(part) for part in match.groups() if part) if match else ()


def _describe(root: Root, env: Mapping[str, str], executable: str) -> PythonInstall | None:
    real = root.resolve(executable) or executable
    venv, config = _venv_of(root, executable)
    homes = [posixpath.dirname(real)]
    if "home" in config:
        homes.append(posixpath.dirname(root.resolve(f"{config['home']}/python3") or ""))
        homes.append(config["home"].rstrip("/"))
    prefixes = [posixpath.dirname(home) for home in homes if home.startswith("/")]
    if env.get("PYTHONHOME", "").startswith("/"):
        prefixes.insert(0, env["PYTHONHOME"].split(":")[0])
    prefixes = [prefix.rstrip("/") for prefix in prefixes]

    stated = _release(config.get("version_info") or config.get("version") or "")
    name = _library_name(root, real, [venv] if venv is not None else prefixes, stated)
    if name is None:
        return None
    choices = [(p, f"{p}/{lib}/{name}") for p in prefixes for lib in ("lib", "lib64")]
    landmarked = (c for c in choices if any(root.is_file(f"{c[1]}/os.py{x}") for x in ("", "c")))
    base, stdlib = next(landmarked, choices[0])

    site_dirs = [] if venv is None else _site_dirs(venv, name)
    if venv is None or config.get("include-system-site-packages", "").lower() == "true":
        if not env.get("PYTHONNOUSERSITE"):
            user_base = env.get("PYTHONUSERBASE") or f"{env.get('HOME', '/root')}/.local"
            site_dirs.append(f"{user_base}/lib/{name}/site-packages")
        site_dirs += _system_site_dirs(root, base, name, stdlib)
    return PythonInstall(
        executable=executable,
        version=_full_version(root, real, base, name, stated),
        free_threaded=name.endswith("t"),
        machine=_machine(root, real, stdlib),
        prefix=(base if venv is None else venv) or "/",
        stdlib=root.resolve(stdlib) or stdlib,
        site_dirs=tuple(site_dirs),
    )


def _venv_of(root: Root, executable: str) -> tuple[str | None, dict[str, str]]:
    folder = posixpath.dirname(executable)
    prefix = posixpath.dirname(folder).rstrip("/")
    for file in (f"{prefix}/pyvenv.cfg", f"{folder}/pyvenv.cfg"):
        if root.is_file(file):
            pairs = (line.partition("=") for line in read_text(root, file).splitlines())
            return prefix, {key.strip().lower(): value.strip() for key, _, value in pairs}
    return None, {}


def _library_name(
    root: Root, real: str, prefixes: list[str], stated: tuple[int, ...]
) -> str | None:
    """The name of this Python's folders under lib/, such as `python3.13`."""
    program = posixpath.basename(real)
    if _PROGRAM.fullmatch(program):
        return program
    if program.startswith("python2"):
        return None
    for prefix in prefixes:
        names = [name for name in root.listdir(f"{prefix}/lib") if _PROGRAM.fullmatch(name)]
        names = [name for name in names if not stated or _release(name) == stated[:2]]
        if names:
            return max(names, key=_release)
    return f"python{stated[0]}.{stated[1]}" if stated else None


def _site_dirs(prefix: str, name: str) -> list[str]:
    return [f"{prefix}/{lib}/{name}/site-packages" for lib in ("lib64", "lib")]


def _system_site_dirs(root: Root, prefix: str, name: str, stdlib: str) -> list[str]:
    """Debian and Red Hat each change where their own Python looks."""
    site_module = read_text(root, f"{stdlib}/site.py")
    if "dist-packages" in site_module or (
        not site_module and root.is_dir(f"{prefix}/lib/python3/dist-packages")
    ):
        folders = (f"local/lib/{name}", "lib/python3", f"lib/{name}")
        return [f"{prefix}/{folder}/dist-packages" for folder in folders]
    local = _site_dirs("/usr/local", name) if "RPM_BUILD_ROOT" in site_module else []
    return local + _site_dirs(prefix, name)


def _full_version(
    root: Root, real: str, base: str, name: str, stated: tuple[int, ...]
) -> tuple[int, ...]:
    short = _release(name)
    header = read_text(root, f"{base}/include/{name}/patchlevel.h")
    if micro := re.search(r"#define\s+PY_MICRO_VERSION\s+(\d{1,3})\b", header):
        return (*short, int(micro[1]))
    if len(stated) == 3 and stated[:2] == short:
        return stated
    # The interpreter holds its version as a C string.
    pattern = re.compile(rb"%d\.%d\.(\d{1,3})(?:[abrc]+\d+)?\+?\0" % short)
    for file in (real, f"{base}/lib/lib{name}.so.1.0", f"{base}/lib64/lib{name}.so.1.0"):
        if found := pattern.search(read_bytes(root, file, 64 << 20)):
            return (*short, int(found[1]))
    return short


def _machine(root: Root, real: str, stdlib: str) -> str:
    start = read_bytes(root, real, MAX_HEADER_BYTES)
    if is_elf(start):
        with contextlib.suppress(DamagedElf):
            # Padded, since a file that is cut short may still name its machine.
            header = parse_header(start.ljust(MAX_HEADER_BYTES, b"\0"))
            architecture = architectures.by_elf_machine(header.machine)
            return architecture.uname if architecture else ""
    for name in root.listdir(f"{stdlib}/lib-dynload"):
        if tag := re.search(r"\.cpython-\w+-(\w+)-linux", name):
            return tag[1]
    return ""
