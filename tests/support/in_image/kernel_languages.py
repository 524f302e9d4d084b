"""Compiles small kernels of TileLang and the CuTe DSL on the stand-ins, each time in a new HOME.

The first start's kernels are kept as warming keeps them. It prints each start's compilers.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path


def compile_kernels():
    import tilelang
    import tilelang.language as T
    from cutlass import cute
    from flashinfer.jit.cute_dsl_core import build_and_load_cute_dsl_kernel

    @T.prim_func
    def clear(values: T.Tensor((32,), "float32")):
        with T.Kernel(1, threads=32):
            for index in T.Parallel(32):
                values[index] = 0

    @cute.kernel
    def nothing():
        pass

    @cute.jit
    def launch():
        nothing().launch(grid=(1, 1, 1), block=(32, 1, 1))

    def compile_launch():
        return cute.compile(launch, options="--enable-tvm-ffi")

    tilelang.compile(clear)
    build_and_load_cute_dsl_kernel("trial", "launch", compile_launch, [__file__])()
    compile_launch()


def compilers(device, keep=False):
    sys.path.insert(0, "/source")
    from bakeproof.dryrun.runner import server_env
    from bakeproof.install.warm import simulated
    from bakeproof.install.warm.copied_caches import move_copied_caches
    from bakeproof.run.trace import Trace
    from bakeproof.run.traced import write_hook
    from bakeproof.standins.choice import set_up
    from bakeproof.standins.hook import events

    python = simulated.image_python()
    plan = simulated.plan_for(python, device, "/standins")
    with tempfile.TemporaryDirectory() as name, simulated.caches_in(home := Path(name)):
        write_hook(home / "hook")
        trace = Trace(home / "trace")
        env = server_env(plan, set_up(plan, home / "standins"), home)
        env |= {events.TRACE_VARIABLE: str(trace.path), events.STACKS_VARIABLE: name}
        subprocess.run([sys.executable, __file__, "child"], env=env, stdout=sys.stderr, check=True)
        if keep:
            move_copied_caches(python, Path("/opt/prebuilt"))
        assert not trace.texts(events.MISFIT), trace.texts(events.MISFIT)
        return sorted({text.split()[0] for text in trace.texts(events.COMPILED)})


if sys.argv[1:] == ["child"]:
    compile_kernels()
else:
    print(json.dumps([compilers("h100", keep=True), compilers("h100"), compilers("b200")]))
