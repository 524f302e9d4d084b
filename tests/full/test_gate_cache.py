"""On the real image, a check that takes results from its cache reports what a cold one does."""

import json

from support.images import run_in

# The file that changes is vLLM's. The one that breaks is LMCache's, which the cache holds as sound.
EDIT = (
    "sed -i 's/def maybe_convert_block_hash(/def convert_block_hash(/' "
    "/opt/venv/lib/python3*/site-packages/vllm/v1/core/kv_cache_utils.py"
)
CHECK = "bakeproof check --here --static --format=json"


def test_a_cached_and_a_cold_check_agree_after_an_edit(docker, built_image, tmp_path):
    script = [
        f"{CHECK} --cache=/out/cache >/out/before",
        EDIT,
        f"{CHECK} --cache=/out/cache >/out/cached",
        f"{CHECK} >/out/cold",
    ]
    options = [f"--volume={tmp_path}:/out"]
    run_in(docker, built_image("cuda"), "sh", "-c", "\n".join(script), options=options, check=False)
    before, cached, cold = ((tmp_path / name).read_text() for name in ("before", "cached", "cold"))

    assert list(tmp_path.glob("cache/calls-*"))
    assert "maybe_convert_block_hash" not in before
    assert "maybe_convert_block_hash" in cached
    assert json.loads(cached) == json.loads(cold)
