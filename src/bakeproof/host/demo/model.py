"""The demo's model, downloaded on the host so that the containers need no network."""

import os
from pathlib import Path

from bakeproof.core.errors import BakeproofError
from bakeproof.host.tools import state

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_FILES = (
    "config.json",
    "generation_config.json",
    "model.safetensors",
    "tokenizer.json",
    "tokenizer_config.json",
)


def ensure_model() -> Path:
    folder = state.home() / "models" / MODEL.replace("/", "--")
    with state.exclusive("model"):
        # A file appears under its name only once it is whole.
        if missing := [name for name in _FILES if not (folder / name).is_file()]:
            state.progress(f"downloading {MODEL} to {folder}")
            _download(missing, folder)
        # The containers run as another user, whatever the umask is.
        folder.chmod(0o755)
        for name in _FILES:
            (folder / name).chmod(0o644)
    return folder


def _download(names: list[str], folder: Path) -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    if bundle := os.environ.get("CA_BUNDLE") or os.environ.get("REQUESTS_CA_BUNDLE"):
        os.environ.setdefault("SSL_CERT_FILE", bundle)
    try:
        from huggingface_hub import hf_hub_download
    except ImportError:
        raise BakeproofError(
            "downloading the model takes huggingface-hub",
            fix="install bakeproof[demo], or pass --model FOLDER",
        ) from None
    for name in names:
        try:
            hf_hub_download(MODEL, name, local_dir=folder)
        except Exception as error:  # the client's errors have no common base
            raise BakeproofError(
                f"can't download {name} of {MODEL}: {error.__cause__ or error}",
                fix="set HF_ENDPOINT to a mirror, or pass --model FOLDER",
            ) from error
