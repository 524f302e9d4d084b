"""Compiles small kernels of TileLang and the CuTe DSL on the stand-ins, each time in a new HOME.

The first start's kernels are kept as warming keeps them. It prints each start's compilers, and the
hash of a module that the CuTe DSL gave it.
"""

import hashlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path


def compile_kernels(variant):
    import cutlass
    import tilelang
    import tilelang.language as T
    import torch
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

    @cute.kernel
    def fill(values: cute.Tensor):
        values[cute.arch.thread_idx()[0]] = 2.0 if variant == "edited" else 1.0

    @cute.jit
    def launch_fill(values: cute.Tensor):
        fill(values).launch(grid=(1, 1, 1), block=(32, 1, 1))

    values = torch.empty(32, device="cuda")
    options = "--enable-tvm-ffi" + (" --keep-ptx" if variant == "dumped" else "")
    traced = cute.runtime.make_fake_compact_tensor(cutlass.Float32, (32,))
    compiled = cute.compile(launch_fill, traced, options=options)
    compiled(values)
    Path("module").write_text(str(compiled.ir_module))


def start(device, variant="", keep=False):
    sys.path.insert(0, "/source")
    from bakeproof.dryrun.runner import server_env
    from bakeproof.install.warm import simulated
    from bakeproof.install.warm.kept import keep_kernels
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
        if not keep:
            del env["BAKEPROOF_KEEP_CUTE_DSL"]
        command = [sys.executable, __file__, variant]
        subprocess.run(command, env=env, cwd=home, stdout=sys.stderr, check=True)
        if keep:
            kept = keep_kernels(python, home, Path("/opt/prebuilt"), with_generated=False)
            assert ("cute_dsl" in kept) == (variant != "dumped"), kept
        assert not trace.texts(events.MISFIT), trace.texts(events.MISFIT)
        compilers = sorted({text.split()[0] for text in trace.texts(events.COMPILED)})
        return compilers, hashlib.sha256((home / "module").read_bytes()).hexdigest()


if sys.argv[1:]:
    compile_kernels(sys.argv[1])
else:
    starts = [start("h100", keep=True), start("h100"), start("b200"), start("h100", "edited")]
    print(json.dumps([*starts, start("h100", "dumped", keep=True), start("h100", "dumped")]))
