"""The build cache that a release stores. The engine reads one only over TLS, so none is read."""

import json

from support.cli import bakeproof
from support.registry import Registry


def test_a_release_carries_the_cache(tiny_base, custom, tmp_path):
    with Registry(tmp_path) as server:
        repository = f"{server.address}/vllm"
        variables = custom(tiny_base) | {"CACHE_FROM": f"type=registry,ref={repository}:v1"}
        # A cache that can't be read, as before a first release, must not stop the build.
        first = bakeproof("build", "custom", env=variables | {"CACHE_TO": "type=inline"})
        assert first.returncode == 0, first.stderr
        result = bakeproof("publish", "custom", "--to", repository, env=variables)
        assert result.returncode == 0, result.stderr
        image = server.manifest("vllm", server.manifest("vllm", "v1")["manifests"][0]["digest"])
        config = image["config"]["digest"]
        assert "moby.buildkit.cache.v0" in json.loads(server.blob("vllm", config))
