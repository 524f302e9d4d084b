"""When the CuTe DSL's passes are skipped. tests/full/test_kernels.py tries the real compiler."""

import shutil

import pytest

from bakeproof.install.warm.kept import keep_cute_dsl
from bakeproof.prebuilt import bakeproof_cute_dsl_cache
from support.dists import Venv, write_files

LIBRARY = "cutlass/_mlir/_mlir_libs/_cutlass_ir.py"
PASSES = "lower{chip=sm_90a dump-ptx-path= opt-level=3}"
PACKAGE = {
    LIBRARY: "",
    "cutlass/base_dsl/compiler.py": "",
    "cutlass/_mlir/passmanager.py": """
from ._mlir_libs import _cutlass_ir

class PassManager(str):
    def run(self, module):
        print("compiled")
        module.code = b"cubin of " + module.code
""",
}


@pytest.fixture
def venv(tmp_path):
    venv = Venv(tmp_path / "venv")
    write_files(venv.site, PACKAGE)
    shutil.copy(bakeproof_cute_dsl_cache.__file__, venv.site)
    return venv


def start(venv, passes=PASSES, trace=b"kernel", home=None):
    result = venv.run(f"""
        import os, pathlib, bakeproof_cute_dsl_cache as cache
        cache.FOLDER = pathlib.Path("cute_dsl")
        cache._replace_content = lambda module, code: setattr(module, "code", code)
        os.environ[cache.KEEP_VARIABLE] = {str(home / "cute_dsl") if home else ""!r}
        cache.install()
        import cutlass.base_dsl.compiler
        from cutlass._mlir.passmanager import PassManager

        class Module:
            code = {trace!r}
            def write_bytecode(self, file):
                file.write(self.code)

        PassManager({passes!r}).run(module := Module())
        print(module.code.decode())
    """)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


def test_only_the_same_trace_passes_and_compiler_find_an_entry(venv, tmp_path):
    assert start(venv, home=tmp_path) == ["compiled", "cubin of kernel"]
    assert keep_cute_dsl(tmp_path, venv.prefix)
    assert start(venv) == ["cubin of kernel"]
    assert start(venv, trace=b"edited") == ["compiled", "cubin of edited"]
    assert "compiled" in start(venv, PASSES.replace("sm_90a", "sm_100a"))
    (venv.site / LIBRARY).write_text("# another release")
    assert "compiled" in start(venv)


@pytest.mark.parametrize("option", ["dump-cubin-path=out", "l={extra.bc}", "toolkit=/cuda"])
def test_passes_that_name_a_file_always_run_and_warming_says_so(venv, tmp_path, option):
    passes = f"lower{{{option}}}"
    start(venv, home=tmp_path)
    start(venv, passes, home=tmp_path)
    assert not keep_cute_dsl(tmp_path, venv.prefix)
    assert "compiled" in start(venv, passes)


def test_a_release_that_is_built_otherwise_still_imports(venv):
    shutil.rmtree(venv.site / "cutlass/_mlir")
    result = venv.run("""
        import bakeproof_cute_dsl_cache as cache
        cache.install()
        import cutlass.base_dsl.compiler
    """)
    assert result.returncode == 0, result.stderr
