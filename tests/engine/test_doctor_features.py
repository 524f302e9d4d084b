"""A build stores the table of features, and the doctor in that image reads it."""

import json

from support.cli import bakeproof
from support.images import run_in
from support.tiny_stack import SITE, build_tiny_base, custom_variables, tag_of

CONNECTORS = f"{SITE}/vllm/distributed/kv_transfer/kv_connector"
FACTORY = 'class KVConnectorFactory: _registry = {"Tiny": lambda: int}'
REGISTRY = f"""RUN mkdir -p {CONNECTORS} && echo '{FACTORY}' > {CONNECTORS}/factory.py \\
    && touch {SITE}/vllm/config.py && echo 'load_general_plugins = list' > {SITE}/vllm/plugins.py
"""
SERVE = "vllm serve m --kv-transfer-config.kv_connector Tiyn"


def test_a_misspelt_connector_and_a_noexec_cache(docker, python_image, tmp_path):
    variables = custom_variables(tmp_path, build_tiny_base(docker, python_image, extra=REGISTRY))
    built = bakeproof("build", "custom", env=variables)
    assert built.returncode == 0, built.stderr

    def doctor(before):
        script = f"{before} && bakeproof doctor --timeout=60 --format=json -- {SERVE}"
        options = ["--tmpfs=/cache:noexec", "--env=VLLM_CACHE_ROOT=/cache"]
        done = run_in(docker, tag_of(variables), "sh", "-c", script, options=options, check=False)
        return {(row["status"], row["outcome"]): row for row in json.loads(done.stdout)["checks"]}

    try:
        lines = doctor("true")
        assert lines["error", "unknown"]["hint"] == "did you mean Tiny?"
        assert lines["error", "noexec"]["subject"] == "/cache"
        assert ("warning", "unknown") in doctor(f"mkdir {SITE}/plugin-1.0.dist-info")
    finally:
        docker.run("rmi", tag_of(variables))
