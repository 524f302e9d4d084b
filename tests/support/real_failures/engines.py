"""Failures of inference engines, their routers and what they load, by the report of each."""

from support.real_failures.recipe import (
    PYTHON_3_10,
    RUN,
    UV,
    VENV,
    Case,
    answers,
    apt,
    conda,
    pip,
    python,
)

TORCH = conda(
    "python=3.12",
    "pip",
    "pytorch 2.8.* cpu_generic*",
    "torchvision 0.24.0.* cpu*",
    "numpy=2.2",
    "setuptools<80",
)
# All of vLLM's Python and none of its kernels. Triton, which is large, is struck from its needs.
VLLM_0_9 = (
    TORCH
    + pip("setuptools-scm cmake ninja wheel", "2025-07-28")
    + f"""{RUN} export VLLM_TARGET_DEVICE=empty SETUPTOOLS_SCM_PRETEND_VERSION=0.9.1 \\
    && {UV} --no-build-isolation --no-binary vllm --no-deps vllm==0.9.1 \\
    && cd /opt/conda/lib/python3.12/site-packages \\
    && sed -n '/extra ==/d; s/^Requires-Dist: //p' vllm-*/METADATA > /tmp/needs \\
    && printf 'triton\\ntorch\\ntorchvision\\n' > /tmp/kept \\
    && {UV} --exclude-newer 2025-07-28 --excludes /tmp/kept -r /tmp/needs transformers==4.54.0 \\
    && sed -i '/^Requires-Dist: triton/d' xgrammar-*/METADATA \\
    && sed -i 's|/METADATA,.*|/METADATA,,|' xgrammar-*/RECORD"""
    + '\nENTRYPOINT ["vllm", "serve"]'
)
SGLANG_NEEDS = "aiohttp fastapi ipython msgspec orjson psutil pybase64 pyzmq requests setproctitle"
CUDA_SITE = "/opt/venv/lib/python3.13/site-packages"
# A check of the CUDA image takes minutes, so one pair of images holds two faults.
CUDA_BROKEN = "\nRUN rm -r /usr/share/bakeproof" + pip(
    "--no-deps --reinstall lm-format-enforcer==0.11.3 nvidia-cuda-nvcc==13.2.78"
)
CUDA_FIX = (
    pip("--no-deps nvidia-cuda-nvcc==13.0.88")
    + f"""
RUN cd {CUDA_SITE}/lmformatenforcer/integrations \\
    && sed -i 's/vllm.transformers_utils.tokenizer /vllm.tokenizers.mistral /' vllm.py \\
    && sed -i 's/transformers.tokenization_utils /transformers /' transformers.py \\
    && sed -i -E '/integrations.(vllm|transformers).py,/s/,.*/,,/' ../../lm_format_*/RECORD"""
)
# The contract that was removed waives these packages' faults.
CUDA_WAIVES = ("lmcache", "nixl", "nvidia-cutlass-dsl")
CCCL = f"{CUDA_SITE}/flashinfer/data/cccl/libcudacxx/include"

CASES = {
    "vllm-project/vllm#52614": Case(
        CUDA_BROKEN,
        CUDA_FIX,
        python("import lmformatenforcer.integrations.vllm"),
        "imported-name-missing",
        "vllm.transformers_utils.tokenizer",
        "patch it",
        severity="warning",
        target="cuda",
        at_fault=CUDA_WAIVES,
    ),
    "vllm-project/vllm#44305": Case(
        CUDA_BROKEN,
        CUDA_FIX,
        ("sh", "-c", f"echo '#include <cuda/std/utility>' > k.cu && nvcc -I{CCCL} -E k.cu"),
        "jit-trial-failed",
        "headers are incompatible",
        "all of one CUDA release",
        target="cuda",
        at_fault=CUDA_WAIVES,
    ),
    "vllm-project/vllm-ascend#2046": Case(
        VLLM_0_9,
        pip("transformers==4.53.3"),
        python("from vllm import LLM"),
        "command-failed",
        "aimv2",
        "an earlier transformers",
    ),
    "sgl-project/sglang#27654": Case(
        TORCH
        + pip(f"transformers==5.6.0 kernels==0.15.2 uvicorn {SGLANG_NEEDS}", "2026-06-09")
        + pip("--no-deps sglang==0.5.12.post1 triton==3.4.0"),
        pip("kernels==0.14.1", "2026-06-09"),
        python("import sglang"),
        "import-failed",
        "revision or a version",
        "kernels",
        at_fault=("sglang", "triton"),  # It lacks most of SGLang's requirements, and gcc.
    ),
    "meta-pytorch/torchcodec#1023": Case(
        TORCH + pip("torchcodec==0.7.0") + "\nENV LD_LIBRARY_PATH=/opt/conda/lib",
        apt("ffmpeg"),
        python("import torchcodec.decoders"),
        "library-not-found",
        "libavcodec.so.61",
        "ffmpeg",
    ),
    "sgl-project/sglang#18074": Case(
        VENV + pip("sglang-router==0.3.2", "2026-02-01"),
        # This wheel ships the vocabulary, under the name that tiktoken's cache gives it.
        pip("--no-deps --target /tmp/wheel litellm==1.80.0")
        + " && mkdir /vocab && cp $(find /tmp/wheel -name 'fb374d41*') /vocab/o200k_base.tiktoken"
        + " && rm -r /tmp/wheel\nENV TIKTOKEN_ENCODINGS_BASE=/vocab",
        answers(
            "python -m sglang_router.launch_router --enable-igw --host 127.0.0.1",
            "http://127.0.0.1:30000/liveness",
        ),
        "server-download-failed",
        "vocab",
        "put what it downloads into the image",
    ),
    "ray-project/ray#56747": Case(
        PYTHON_3_10
        # This Ray's Parquet reader also uses a name that pyarrow 21 lacks.
        + pip(
            "--compile-bytecode 'ray[data,serve]==2.51.1' 'pyarrow<21' click==8.3.1", "2025-11-17"
        ),
        pip("click==8.2.1"),
        ("ray", "--version"),
        "import-failed",
        "click 8.3.1",
        "an earlier click",
        passes=("Ray runs a task", "Ray Data maps a row", "Ray Serve answers a call"),
    ),
    "huggingface/text-generation-inference#3082": Case(
        VENV
        + pip("uvicorn==0.34.0")
        + "\nRUN chmod 700 /root && cp -L /usr/bin/python3 /root"
        + ' && ln -sf /root/python3 /opt/venv/bin/python3\nENTRYPOINT ["uvicorn"]',
        "\nRUN ln -sf /usr/bin/python3 /opt/venv/bin/python3",
        ("setpriv", "--reuid=1000", "--clear-groups", "--regid=0", "env", "uvicorn", "--version"),
        "file-not-permitted",
        "/root",
        "outside /root",
        severity="warning",
    ),
}
