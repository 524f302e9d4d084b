"""Runs the image's own vLLM on a simulated GPU, inside a build step."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from bakeproof.core.errors import BakeproofError, FaultError
from bakeproof.core.rootfs import Root
from bakeproof.dryrun import runner
from bakeproof.dryrun.outcome import Outcome
from bakeproof.dryrun.plan import Plan
from bakeproof.install.warm.triton_kernels import LAUNCHER_SOURCE
from bakeproof.prebuilt import bakeproof_cute_dsl_cache as cute_dsl
from bakeproof.prebuilt.bakeproof_copied_caches import CACHES
from bakeproof.profiles.devices import find_gpus
from bakeproof.pyenv.environment import PythonEnv

# Each would take a cache out of HOME, answer from another, or compile for other GPUs too.
_CACHE_VARIABLES = (
    *(cache.variable for cache in CACHES.values()),
    "DG_JIT_CACHE_DIR",
    "FLASHINFER_CUDA_ARCH_LIST",
    "TRITON_CACHE_DIR",
    "TRITON_CACHE_MANAGER",
    "TRITON_HOME",
    "VLLM_CACHE_ROOT",
    "XDG_CACHE_HOME",
)


def image_python() -> PythonEnv:
    python = PythonEnv.discover(Root("/"), os.environ)
    if python is None or python.distribution("vllm") is None:
        raise BakeproofError("the first Python on the image's PATH has no vLLM")
    return python


def plan_for(python: PythonEnv, device: str, standins: str) -> Plan:
    (gpu,) = find_gpus(device)
    vllm = python.distribution("vllm")
    version = vllm.version if vllm else ""
    program = shutil.which("vllm")
    return Plan(python.executable, program, version, python.search_path, gpu.name, standins)


@contextlib.contextmanager
def caches_in(home: Path, env: Mapping[str, str] | None = None) -> Iterator[None]:
    """Whatever is started meanwhile keeps its caches there, wherever the image's ENV puts them."""
    before = dict(os.environ)
    os.environ.update(env or {})
    for name in _CACHE_VARIABLES:
        os.environ.pop(name, None)
    os.environ.update(HOME=str(home), TORCHINDUCTOR_CACHE_DIR=str(home / "inductor"))
    os.environ[cute_dsl.KEEP_VARIABLE] = str(home / cute_dsl.FOLDER.name)
    os.environ.update(PYTHONDONTWRITEBYTECODE="1")
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def run(plan: Plan) -> Outcome:
    with tempfile.TemporaryDirectory() as folder:
        return runner.run(plan, Path(folder))


def serve_plain_llama(plan: Plan) -> Outcome:
    """A dry run that must answer, or else what it compiled would be only a part.

    A gap in the stand-ins ends every run at one place, so that part can be kept in a cached layer.
    """
    outcome = run(plan)
    place = f"a plain Llama on a simulated {plan.device}"
    if outcome.cause:
        raise FaultError(
            f"vllm serve fails with {place}: {outcome.cause.summary}\n{outcome.cause.stack}",
            fix="mend that, or take the device out of DEVICES",
        )
    if not (outcome.answered or outcome.ended_by_gaps):
        raise BakeproofError(
            f"can't tell what vLLM compiles for {place}: {'; '.join(outcome.not_checked)}",
            fix="take the device out of DEVICES",
        )
    return outcome


def compiled_by(outcome: Outcome, compiler: str) -> tuple[str, ...]:
    return tuple(name for one, name in outcome.compiled if one == compiler)


def compilers_of(outcome: Outcome) -> set[str]:
    """But for that of Triton's launcher, which is kept."""
    return {compiler for compiler, name in outcome.compiled if name != LAUNCHER_SOURCE.name}
