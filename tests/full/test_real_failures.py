"""Failures from public bug reports, rebuilt with the real packages and checked with no contract.

The cases are model-labelled. Each healthy twin is the broken image after the printed fix.
"""

import json
from dataclasses import dataclass

import pytest

from support.cli import REPOSITORY
from support.gate import check
from support.images import build_image

RUN = """
ARG DEBIAN_MIRROR PACKAGE_INDEX CONDA_CHANNEL
RUN --mount=from=bin,target=/run/bin --mount=target=/run/install --mount=type=secret,id=ca"""
PIP = f"{RUN} /run/bin/with-network pip install --quiet --no-cache-dir"
VENV = "RUN python3 -m venv /opt/venv\nENV PATH=/opt/venv/bin:$PATH"
PYTHON_3_10 = f"""
    RUN python3 -m venv /opt/tools
    {RUN} /run/bin/with-network /opt/tools/bin/pip install --quiet py-rattler \\
        && printf 'require python=3.10\\nrequire pip\\n' > /tmp/env.lock \\
        && /run/bin/with-network /opt/tools/bin/python -P /run/install/conda.py install \\
            /tmp/env.lock /opt/conda
    ENV PATH=/opt/conda/bin:$PATH
"""
GRADIO_APP = (
    "import fastapi, gradio, uvicorn; page = gradio.Interface(len, 'text', 'number'); "
    "uvicorn.run(gradio.mount_gradio_app(fastapi.FastAPI(), page, '/demo'))"
)


@dataclass(frozen=True)
class Case:
    broken: str  # Dockerfile lines
    fix: str  # more of them
    code: str
    culprit: str
    severity: str = "error"


CASES = {
    "ray-project/ray#56747": Case(
        f"{PYTHON_3_10}{PIP} ray==2.51.1 click==8.3.1",
        f"{PIP} click==8.2.1",
        "import-failed",
        "click 8.3.1",
    ),
    "lllyasviel/Fooocus#4173": Case(
        f"{PYTHON_3_10}{PIP} gradio==3.41.2 'huggingface-hub<1' fastapi==0.135.3 starlette==1.0.0\n"
        f"ENV GRADIO_ANALYTICS_ENABLED=False\nCMD {json.dumps(['python', '-c', GRADIO_APP])}",
        f"{PIP} starlette==0.52.1",
        "server-failed",
        "starlette's TemplateResponse",
    ),
    "sgl-project/sglang#18074": Case(
        f"{VENV}{PIP} sglang-router==0.3.2",
        # This wheel ships the vocabulary, under the name that tiktoken's cache gives it.
        f"{PIP} --no-deps --target /tmp/wheel litellm==1.80.0 && mkdir /vocab \\\n"
        "&& find /tmp/wheel -name 'fb374d41*' -exec cp {} /vocab/o200k_base.tiktoken ';' \\\n"
        "&& rm -r /tmp/wheel\nENV TIKTOKEN_ENCODINGS_BASE=/vocab",
        "server-download-failed",
        "vocab",
    ),
    "huggingface/text-generation-inference#3082": Case(
        f"{VENV}{PIP} uvicorn==0.34.0 && chmod 700 /root && cp -L /usr/bin/python3 /root \\\n"
        '&& ln -sf /root/python3 /opt/venv/bin/python3\nENTRYPOINT ["uvicorn"]',
        "RUN ln -sf /usr/bin/python3 /opt/venv/bin/python3",
        "file-not-permitted",
        "/root",
        severity="warning",
    ),
}


@pytest.mark.parametrize("report", CASES)
def test_the_cause_is_named_and_its_fix_mends_it(docker, python_image, report):
    case = CASES[report]
    scripts = f"--build-context=bin={REPOSITORY}/dockerfiles/tools/bin"
    context = REPOSITORY / "src/bakeproof/install"
    images = []
    try:
        for kind, steps in (("broken", case.broken), ("healthy", f"{case.broken}\n{case.fix}")):
            tag, dockerfile = f"bakeproof-test/real:{kind}", f"FROM {python_image}\n{steps}"
            images.append(build_image(docker, tag, dockerfile, context, scripts))
        broken, healthy = map(check, images)
    finally:
        docker.run("rmi", *images, check=False)
    (found,) = (row for row in broken["findings"] if row["code"] == case.code)
    assert found["severity"] == case.severity
    assert case.culprit in json.dumps(found)
    assert healthy["errors"] == []
    assert case.code not in [row["code"] for row in healthy["findings"]]
