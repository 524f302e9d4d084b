"""A vLLM fork that calls its separately installed extension through torch."""

import pytest

from support.dists import Venv
from support.python_checks import findings, sole_error

# Enough of torch to hand calls on as it does, under its own module names.
TORCH = {
    "torch/__init__.py": "from torch import autograd, nn",
    "torch/nn/__init__.py": "from torch.nn.modules.module import Module",
    "torch/nn/modules/module.py": """
        class Module:
            def _call(self, *args):
                run = self.forward
                return run(*args)

            __call__ = _call
    """,
    "torch/autograd/__init__.py": "from torch.autograd.function import Function",
    "torch/autograd/function.py": """
        class Function:
            @classmethod
            def apply(cls, *args):
                return cls.forward(*(None, *args))
    """,
}
EXTENSION = """
    import torch

    class FusedAttention(torch.autograd.Function):
        @staticmethod
        def forward(ctx, {0}):
            pass

    class AttentionModule(torch.nn.Module):
        def forward(self, {0}):
            pass
"""
FORK = """
    try:
        from hpu_extension.kernels import AttentionModule, FusedAttention
    except ImportError:
        AttentionModule = FusedAttention = None

    class Runner:
        def __init__(self):
            self.attention = AttentionModule() if AttentionModule else None

        def warm_up(self):
            {}(1, 2, 3, None, 0.0, "right")
"""


@pytest.mark.parametrize(
    ("call", "culprit"),
    [("FusedAttention.apply", "FusedAttention"), ("self.attention", "AttentionModule")],
)
@pytest.mark.parametrize("fits", [True, False])
def test_a_fork_passes_one_argument_too_many_to_its_extension(tmp_path, fits, call, culprit):
    """The shape of HabanaAI/vllm-fork#462: all installs and imports, and warm-up dies."""
    extension = EXTENSION.format("q, k, v, mask=None, dropout=0.0" + ", padding=None" * fits)
    venv = Venv(tmp_path)
    venv.install("torch", "2.4", TORCH)
    venv.install("hpu-extension", "0.1", {"hpu_extension/kernels.py": extension})
    venv.install("engine-fork", "0.6", {"engine/runner.py": FORK.format(call)})

    assert venv.run("import engine.runner").returncode == 0
    warm_up = venv.run("from engine.runner import Runner; Runner().warm_up()")
    found = findings(venv, "engine-fork")
    if fits:
        assert (warm_up.returncode, found) == (0, [])
        return
    assert "takes from 4 to 6 positional arguments but 7 were given" in warm_up.stderr
    error = sole_error(found)
    assert error.check == "call"
    assert error.message == (
        f"engine-fork calls hpu_extension.kernels.{culprit}.forward, but in hpu-extension 0.1 "
        "it takes 5 positional arguments and is given 6"
    )
    assert ("at", f"{venv.site}/engine/runner.py:12") in error.details
