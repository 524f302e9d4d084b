"""Native fixtures that can be both run on this machine and checked as a small image.

The fixture lives in a temporary folder. For the check it is copied, at the same absolute path,
into a root that holds only this machine's loader, C library and Python.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from functools import cache, cached_property
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from bakeproof.check.finding import Severity
from bakeproof.check.image.subject import Subject
from bakeproof.check.rules.native import check_native
from bakeproof.contract.model import Contract
from bakeproof.core.rootfs import Root
from bakeproof.elf.writer import write_library
from bakeproof.pyenv.environment import PythonEnv
from support.dists import Venv

needs_gcc = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("gcc"), reason="compiles with gcc, for Linux"
)
OTHER_MACHINE = "x86_64" if os.uname().machine == "aarch64" else "aarch64"
EXTENSION_SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")

# Declared by hand, so that Python's headers needn't be installed.
_MODULE = """
    extern void *PyModuleDef_Init(void *);
    static void *definition[16] = {(void *) 1, 0, 0, 0, 0, "NAME"};
    void *PyInit_NAME(void) { return PyModuleDef_Init(definition); }
"""


def gcc(output, source, *flags):
    output.parent.mkdir(parents=True, exist_ok=True)
    command = ["gcc", "-w", "-o", output, "-xc", "-", "-xnone", "-Wl,--no-as-needed", *flags]
    subprocess.run(command, input=source, text=True, check=True)
    return output


def runpath(text):
    return f"-Wl,--enable-new-dtags,-rpath,{text}"


def rpath(text):
    return f"-Wl,--disable-new-dtags,-rpath,{text}"


def calls(*functions):
    """C text for a function `use` that calls each of the given ones."""
    declarations = "".join(f"int {name}(void);" for name in functions)
    return f"{declarations} int use(void) {{ return 0 {''.join(f'+ {n}()' for n in functions)}; }}"


@cache
def _system_files(with_python):
    program = os.path.realpath(sys.executable if with_python else "/bin/sh")
    listing = subprocess.run(["ldd", program], capture_output=True, text=True, check=True).stdout
    extra = [os.__file__, sys._base_executable] if with_python else []
    return [program, *re.findall(r"(/\S+) \(0x", listing), *extra]


def _place(source, target):
    target = Path(target)
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            os.link(os.path.realpath(source), target)
        except OSError:
            shutil.copy2(source, target)


def subject_of(root, env=None, *, distributions=(), machine="", **contract):
    root, env = Root(root), env or {}
    contract = Contract(distributions=tuple(map(Requirement, distributions)), **contract)
    return Subject(root, env, PythonEnv.discover(root, env), contract, machine=machine)


def errors(findings):
    return [finding for finding in findings if finding.severity is Severity.ERROR]


def text_of(finding):
    details = (f"{label} {text}" for label, text in finding.details)
    head = f"{finding.check} {finding.message}"
    return "\n".join([head, finding.path, " -> ".join(finding.chain), *details, finding.hint])


class World:
    """`require` says what must work: `run` then tries it, and `check` predicts the outcome."""

    def __init__(self, tmp_path):
        self._tmp = tmp_path.resolve()
        self.home = self._tmp / "app"
        self.home.mkdir()
        self.env = {"PATH": str(self.home / "bin")}
        self.contract = {}
        self._command = []

    @cached_property
    def venv(self):
        venv = Venv(self.home / "venv")
        self.env["PATH"] += f":{venv.prefix}/bin"
        return venv

    def library(self, path, symbols=(), **options):
        """A library written with no compiler. Relative paths are under `home`."""
        path = self.home / path
        return write_library(path, options.pop("soname", path.name), symbols, **options)

    def compiled(self, path, source, *flags):
        path = self.home / path
        return gcc(path, source, "-shared", "-fPIC", f"-Wl,-soname,{path.name}", *flags)

    def program(self, *flags, source="int main(void) { return 0; }"):
        """Compile bin/app, and require that it runs."""
        self.require([self.home / "bin/app"], commands=("app",))
        return gcc(self.home / "bin/app", source, "-Wl,--allow-shlib-undefined", *flags)

    def extension(self, name, source="", *flags):
        """The bytes of an extension module, for `Venv.install`."""
        source = _MODULE.replace("NAME", name) + source
        return gcc(
            self._tmp / "build" / f"{name}.so", source, "-shared", "-fPIC", *flags
        ).read_bytes()

    def require(self, command, **contract):
        """`command` is a list of words, or Python code."""
        self._command = [self.venv.python, "-Bc", command] if isinstance(command, str) else command
        self.contract = {**self.contract, **contract}

    def run(self, **env):
        try:
            return subprocess.run(
                self._command, env=self.env | env, cwd="/", capture_output=True, text=True
            )
        except OSError as error:
            return subprocess.CompletedProcess(
                shlex.join(map(str, self._command)), 126, "", str(error)
            )

    def subject(self):
        root = self._tmp / "root"
        shutil.rmtree(root, ignore_errors=True)
        for file in _system_files("venv" in vars(self)):
            _place(file, f"{root}{file}")
        _place("/bin/sh", root / "bin/sh")
        shutil.copytree(self.home, f"{root}{self.home}", symlinks=True)
        return subject_of(root, self.env, **self.contract)

    def check(self):
        return check_native(self.subject())


def package(world, extension, init="", name="pkg", files=None, **options):
    """Install a package with the extension `_C`, and require it."""
    files = {
        f"{name}/__init__.py": init,
        f"{name}/_C{EXTENSION_SUFFIX}": extension,
        **(files or {}),
    }
    world.venv.install(name, files=files, **options)
    world.require(f"import {name}._C", distributions=[name])


def torch(world, symbols=("tensor",)):
    """Install a package that loads its library as torch does, and return that library."""
    library = world.library(world.venv.site / "torch/lib/libtorch_cpu.so", symbols)
    extension = world.extension("_C", "", library, runpath("$ORIGIN/lib"))
    files = {"torch/__init__.py": "from torch._C import *", "torch/_C.so": extension}
    world.venv.install("torch", files=files)
    return library
