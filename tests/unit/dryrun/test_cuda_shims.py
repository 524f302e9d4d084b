"""The shims of a simulated GPU, on objects shaped like vLLM's and FlashInfer's."""

import ctypes
import math
import os
import subprocess
from types import SimpleNamespace

import pytest

import bakeproof
from bakeproof.run.trace import Trace
from bakeproof.standins.hook import (
    deep_gemm_kernels,
    events,
    flashinfer_modules,
    kernel_languages,
    sampled_tokens,
    triton_tuning,
)
from support.gate import write_program


@pytest.fixture(autouse=True)
def trace(tmp_path, monkeypatch):
    trace = Trace(tmp_path / "trace")
    monkeypatch.setenv(events.TRACE_VARIABLE, str(trace.path))
    return trace


def install(shim, module, monkeypatch):
    monkeypatch.setattr(shim, "after_import", lambda name, change: change(module))
    shim.install()


class Row(list):
    def tolist(self):
        return list(self)


class Grammar:
    def is_terminated(self):
        return False

    def fill_bitmask(self, mask, index):
        mask[index][:] = [0, -(1 << 31)]  # token 63 alone, in signed words


def request(grammar=None, sampling_params="any"):
    return SimpleNamespace(
        num_tokens=10,
        sampling_params=sampling_params,
        is_finished=lambda: False,
        use_structured_output=grammar is not None,
        structured_output_request=SimpleNamespace(grammar=grammar),
    )


@pytest.fixture
def scheduler(monkeypatch):
    class Scheduler:
        def __init__(self):
            backend = SimpleNamespace(allocate_token_bitmask=lambda rows: [Row()] * rows)
            tokenizer = SimpleNamespace(decode=str)
            self.structured_output_manager = SimpleNamespace(backend=backend, tokenizer=tokenizer)

    class OfAPlugin(Scheduler):
        def update_from_output(self, step, output):
            return dict(zip(output.req_ids, output.sampled_token_ids, strict=True))

    install(sampled_tokens, SimpleNamespace(Scheduler=Scheduler), monkeypatch)
    return OfAPlugin()


@pytest.mark.parametrize(
    "cached",
    [
        SimpleNamespace(req_ids=["decoding"], num_computed_tokens=[9]),
        [SimpleNamespace(req_id="decoding", num_computed_tokens=9)],
    ],
)
def test_only_a_request_that_would_sample_gets_a_token(scheduler, trace, cached):
    scheduler.requests = {
        "half read": request(),
        "constrained": request(Grammar()),
        "embedding": request(sampling_params=None),
        "decoding": request(),
    }
    new = {"half read": 5, "constrained": 10, "embedding": 10, "aborted": 10}
    step = SimpleNamespace(
        num_scheduled_tokens={**new, "decoding": 1},
        scheduled_new_reqs=[SimpleNamespace(req_id=name, num_computed_tokens=0) for name in new],
        scheduled_cached_reqs=cached,
    )
    output = SimpleNamespace(req_ids=list(step.num_scheduled_tokens), sampled_token_ids=[])
    tokens = scheduler.update_from_output(step, output)
    assert len(tokens.pop("decoding")) == 1
    assert tokens == {"half read": [], "constrained": [63], "embedding": [], "aborted": []}
    assert trace.texts(events.SHIM) == (sampled_tokens.NAME,)


@pytest.fixture
def flashinfer(tmp_path):
    class JitSpec:
        name, aot_path = "sampling", tmp_path / "aot.so"
        sources = (tmp_path / "binding.cu", tmp_path / "kernels.cu")

        def build(self):
            raise RuntimeError("nvcc failed")

        def build_and_load(self):
            return "prebuilt" if self.aot_path.exists() else self.build()

    JitSpec.jit_library_path = tmp_path / "sampling.so"
    return SimpleNamespace(JitSpec=JitSpec, setup_cubin_loader=ctypes.CDLL)


def test_a_build_that_fails_is_noted_and_has_ended(flashinfer, trace, monkeypatch):
    install(flashinfer_modules, flashinfer, monkeypatch)
    with pytest.raises(RuntimeError, match="nvcc failed"):
        flashinfer.JitSpec().build_and_load()
    kinds = [event.kind for event in trace.events()]
    assert kinds == [events.COMPILED, events.BUILD_STARTED, events.BUILD_ENDED]


def test_a_listed_module_is_not_built_but_a_prebuilt_one_loads(flashinfer, trace, monkeypatch):
    monkeypatch.setenv(events.SKIP_BUILDS_VARIABLE, "1")
    install(flashinfer_modules, flashinfer, monkeypatch)
    spec = flashinfer.JitSpec()
    module = spec.build_and_load()
    assert (module.top_k_sampling(), module.top_k_sampling.default()) == (None, None)
    spec.aot_path.touch()
    assert spec.build_and_load() == "prebuilt"
    noted = [(event.kind, event.text) for event in trace.events()]
    assert noted == [(events.COMPILED, "flashinfer sampling"), (events.NOT_BUILT, "sampling")]


BINDING = """
ffi::Tuple<Array<int64_t>, int64_t> Plan(TensorView workspace,
                                         int64_t size);
class Runner {
  Optional<Function> GetFunction(const String& name) {
    if (name == "run") {
      return Function::FromTyped([this](TensorView out) { launch(out); });
    } else if (name == "get_workspace_size") {
      // in bytes
      return Function::FromTyped(
          [this](int64_t m, int64_t n) -> int64_t { return size(m, n); });
    }
  }
};
tvm::ffi::Module init() { return make(); }
TVM_FFI_DLL_EXPORT_TYPED_FUNC(plan, Plan);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(init, init);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(tactics,
                              gemm::ValidTactics);
"""
KERNELS = "void f() {\n  return ValidTactics(1);\n}\nArray<Array<int64_t>> ValidTactics(int n) {}"


def test_a_listed_module_gives_what_its_source_declares(flashinfer, monkeypatch):
    monkeypatch.setenv(events.SKIP_BUILDS_VARIABLE, "1")
    install(flashinfer_modules, flashinfer, monkeypatch)
    spec = flashinfer.JitSpec()
    for source, text in zip(spec.sources, (BINDING, KERNELS), strict=True):
        source.write_text(text)
    module = spec.build_and_load()
    plan, size = module.plan()
    assert (len(plan), size, module.tactics()) == (16, 1, [[1, 1], [1, 1]])
    assert (module.init().get_workspace_size(2, 3), module.init().run()) == (1, None)
    flashinfer.setup_cubin_loader(str(spec.jit_library_path))
    with pytest.raises(OSError, match="other"):
        flashinfer.setup_cubin_loader("/other.so")


@pytest.fixture
def deep_gemm(tmp_path, monkeypatch):
    """Compiles as DeepGEMM does, with an nvcc that copies its source. Returns the cubin."""
    nvcc = tmp_path / "cuda/bin/nvcc"
    write_program(nvcc, "")
    nvcc.write_text('#!/bin/sh\nfor a; do case $a in *.cu) s=$a;; esac; done\ncp "$s" "$a"\n')
    monkeypatch.setattr(os, "environ", {**os.environ, "CUDA_HOME": str(tmp_path / "cuda")})
    os.environ["DG_JIT_CACHE_DIR"] = "/kept"
    monkeypatch.setattr(deep_gemm_kernels, "__file__", f"{bakeproof.__path__[0]}/hook.py")

    def compile_kernel(shape, variable="DG_JIT_NVCC_COMPILER"):
        install(deep_gemm_kernels, None, monkeypatch)
        source, cubin = tmp_path / "kernel.cu", tmp_path / "kernel.cubin"
        source.write_text(f"auto ptr = reinterpret_cast<void*>(&gemm<{shape}>);")
        command = [os.environ[variable], source, "--cubin", "--output-file", cubin]
        subprocess.run(command, check=True, env=os.environ)
        return cubin.read_text()

    return compile_kernel


@pytest.mark.parametrize("is_listed", [True, False])
def test_deep_gemm_s_kernels_are_named_and_a_listed_one_stays_out_of_its_cache(
    deep_gemm, trace, is_listed
):
    os.environ[events.SKIP_BUILDS_VARIABLE] = "1" if is_listed else ""
    assert ["gemm" in deep_gemm(shape) for shape in (64, 128)] == [not is_listed] * 2
    assert [text[:-8] for text in trace.texts(events.COMPILED)] == ["deep_gemm gemm-"] * 2
    assert bool(trace.texts(events.NOT_BUILT)) == is_listed
    assert (os.environ["DG_JIT_CACHE_DIR"] == "/kept") != is_listed


def test_flashinfer_s_copy_of_deep_gemm_is_named_and_always_compiles(deep_gemm, trace):
    os.environ[events.SKIP_BUILDS_VARIABLE] = "1"
    assert "gemm" in deep_gemm(64, "TRTLLM_DG_NVCC_COMPILER")
    assert [text[:-8] for text in trace.texts(events.COMPILED)] == ["flashinfer fp8_gemm-"]


@pytest.mark.parametrize(
    ("variables", "launched"),
    [
        ((), ["small", "smaller"]),
        ((events.SKIP_BUILDS_VARIABLE,), ["small"]),
        ((events.SKIP_BUILDS_VARIABLE, events.RECIPES_VARIABLE), ["small", "smaller"]),
    ],
    ids=["built", "listed", "warming"],
)
def test_autotuning_launches_once_and_a_listing_stops_at_the_first_that_fits(
    monkeypatch, trace, variables, launched
):
    launches = []

    class Autotuner:
        def prune_configs(self):
            return ["too large", "small", "smaller"]

        def _bench(self, config):
            if config == "too large":
                return [math.inf] * 3
            return self.do_bench(lambda: launches.append(config), quantiles=(0.5, 0.2, 0.8))

    for name in variables:
        monkeypatch.setenv(name, "1")
    install(triton_tuning, SimpleNamespace(Autotuner=Autotuner), monkeypatch)
    tuner = Autotuner()
    for _ in range(2):
        assert min(tuner.prune_configs(), key=lambda one: tuner._bench(config=one)) == "small"
    assert launches == launched * 2
    assert bool(trace.texts(events.NOT_BUILT)) == (launched == ["small"])


def test_a_cute_kernel_counts_as_flashinfer_s_only_where_flashinfer_keeps_it(trace, monkeypatch):
    class PassManager:
        def run(self, traced):
            return "compiled"

    def traced(name):
        function = SimpleNamespace(attributes={"sym_name": SimpleNamespace(value=name)})
        return SimpleNamespace(regions=[SimpleNamespace(blocks=[[function]])])

    class JitSpecCuteDsl:
        name = "norm_sm90a_cute_dsl/rms"

        def build(self):
            return PassManager().run(traced("inner"))

    module = SimpleNamespace(PassManager=PassManager, JitSpecCuteDsl=JitSpecCuteDsl)
    watched = ("cutlass._mlir.passmanager", "flashinfer.jit.cute_dsl_core")
    monkeypatch.setattr(
        kernel_languages, "after_import", lambda name, change: name in watched and change(module)
    )
    kernel_languages.install()
    assert JitSpecCuteDsl().build() == PassManager().run(traced("own")) == "compiled"
    assert trace.texts(events.COMPILED) == ("cute_dsl own", "flashinfer norm_sm90a_cute_dsl/rms")
