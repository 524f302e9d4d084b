"""Failures of model servers and their clients, by the report of each.

Where a report's own service is large, a few lines stand for it, and use its packages as it does.
"""

from support.real_failures.recipe import (
    PYTHON_3_10,
    VENV,
    Case,
    answers,
    apt,
    cmd,
    file,
    pip,
    python,
)

UVICORN, URL = "uvicorn app:app --app-dir /srv", "http://127.0.0.1:8000"
FASTAPI = pip("fastapi uvicorn", "2025-01-01")
GRADIO = "python /srv/app.py"
NO_ANALYTICS = "\nENV GRADIO_ANALYTICS_ENABLED=False"
MLSERVER = (
    PYTHON_3_10
    + pip("--compile-bytecode mlserver==1.7.0", "2025-05-01")
    + file("/srv/model-settings.json", '{"name": "echo", "implementation": "mlserver.MLModel"}')
    + cmd("mlserver start /srv")
)
MODEL_IS_READY = answers("mlserver start /srv", "http://127.0.0.1:8080/v2/models/echo/ready")


def service(source):
    """A FastAPI application with a health route, and then `source`."""
    start = 'import fastapi\napp = fastapi.FastAPI()\napp.get("/health")(lambda: "up")\n'
    return file("/srv/app.py", start + source) + cmd(UVICORN)


CASES = {
    "lllyasviel/Fooocus#4173": Case(
        PYTHON_3_10
        + pip("gradio==3.41.2 'huggingface-hub<1' starlette==1.0.0", "2026-04-15")
        + file(
            "/srv/app.py",
            "import fastapi, gradio, uvicorn\npage = gradio.Interface(len, 'text', 'number')\n"
            "uvicorn.run(gradio.mount_gradio_app(fastapi.FastAPI(), page, '/demo'))",
        )
        + NO_ANALYTICS
        + cmd(GRADIO),
        pip("starlette==0.52.1"),
        answers(GRADIO, f"{URL}/demo/"),
        "server-failed",
        "starlette's TemplateResponse",
        "starlette",
    ),
    "ogx-ai/ogx-client-python#54": Case(
        VENV + pip("llama-stack-client==0.0.55 httpx==0.28.0", "2024-11-30"),
        pip("httpx==0.27.2"),
        python(f"import llama_stack_client as c; c.LlamaStackClient(base_url='{URL}')"),
        "call-mismatch",
        "httpx._client.Client through",
        "httpx",
    ),
    "SeldonIO/MLServer#2286": Case(
        MLSERVER + pip("uvloop==0.22.1"),
        pip("uvloop==0.21.0"),
        MODEL_IS_READY,
        "server-failed",
        "no current event loop",
        "an earlier uvloop",
    ),
    "SeldonIO/MLServer#2130": Case(
        MLSERVER + pip("mlserver==1.7.0 protobuf==4.25.7 'setuptools<80'", "2025-05-01"),
        pip("mlserver==1.7.0 'protobuf>=5.27.2' opentelemetry-proto", "2025-05-01"),
        MODEL_IS_READY,
        "imported-name-missing",
        "runtime_version",
        "protobuf",
    ),
    "gradio-app/gradio#10792": Case(
        PYTHON_3_10
        + pip("gradio==5.12.0 pydantic==2.11.1", "2025-04-01")
        + file(
            "/srv/app.py",
            "import gradio\ngradio.Interface(lambda x: x, 'file', 'text').launch(server_port=8000)",
        )
        + NO_ANALYTICS
        + cmd(GRADIO),
        # pydantic is in no frame of the traceback, so only the finding's second fix mends it.
        pip("--reinstall gradio==5.12.0", "2025-01-12"),
        answers(GRADIO, URL),
        "server-failed",
        "'bool' is not iterable",
        "requirements of gradio 5.12.0 as they were at its release",
    ),
    "unclecode/crawl4ai#2025": Case(
        VENV
        + pip("fastapi==0.137.0 prometheus-fastapi-instrumentator==7.1.0 uvicorn", "2026-06-20")
        + service(
            "from prometheus_fastapi_instrumentator import Instrumentator\n"
            "router = fastapi.APIRouter()\nrouter.get('/v1/models')(lambda: [])\n"
            "app.include_router(router)\nInstrumentator().instrument(app)"
        ),
        pip("fastapi==0.136.3", "2026-06-20"),
        answers(UVICORN, f"{URL}/v1/models"),
        "server-failed",
        "_IncludedRouter",
        "an earlier fastapi",
    ),
    "sgl-project/sglang#949": Case(
        VENV
        + FASTAPI
        + service("@app.post('/v1/files')\ndef upload(file: fastapi.UploadFile): ..."),
        pip("python-multipart", "2025-01-01"),
        answers(UVICORN, f"{URL}/health"),
        "server-failed",
        "python-multipart",
        "install python-multipart",
    ),
    "langgenius/dify#13109": Case(
        VENV + FASTAPI + pip("python-magic==0.4.27") + service("import magic"),
        apt("libmagic1"),
        answers(UVICORN, f"{URL}/health"),
        "import-failed",
        "libmagic",
        "libmagic1",
    ),
    "NVIDIA-NeMo/Guardrails#841": Case(
        VENV
        + FASTAPI
        + pip("nltk==3.9.1", "2025-01-01")
        + service(
            "import nltk, pydantic\nclass Claim(pydantic.BaseModel):\n    text: str\n"
            "@app.post('/score')\ndef score(claim: Claim): return nltk.sent_tokenize(claim.text)"
        ),
        # This wheel ships NLTK's data.
        pip("--no-deps --target /tmp/wheel llama-index-core==0.14.0")
        + " && mv /tmp/wheel/llama_index/core/_static/nltk_cache /usr/share/nltk_data"
        + " && rm -r /tmp/wheel",
        answers(UVICORN, f"{URL}/score", '{"text": "One. Two."}'),
        "server-failed",
        "punkt_tab",
        "nltk.downloader",
    ),
    "ahmetoner/whisper-asr-webservice#280": Case(
        PYTHON_3_10
        + FASTAPI
        + pip("ctranslate2==4.1.0", "2025-02-03")
        + service("import ctranslate2"),
        pip("ctranslate2==4.6.0", "2025-05-01"),
        answers(UVICORN, f"{URL}/health"),
        "executable-stack",
        "executable stack",
        "install a newer build",
    ),
    "cvat-ai/cvat#8503": Case(
        PYTHON_3_10
        + FASTAPI
        + pip("onnxruntime==1.18.0 numpy==2.0.1", "2024-10-03")
        + service("import onnxruntime"),
        pip("numpy==1.26.4"),
        answers(UVICORN, f"{URL}/health"),
        "import-failed",
        "numpy",
        "numpy",
    ),
    "librosa/librosa#1156": Case(
        PYTHON_3_10
        + FASTAPI
        + pip("librosa==0.9.2 'setuptools<80'", "2024-01-01")
        + service("import librosa")
        + "\nUSER 1000:1000",
        "\nENV HOME=/tmp",
        answers(UVICORN, f"{URL}/health"),
        "probe-failed-for-user",
        "can't write HOME",
        "set ENV HOME",
    ),
}
