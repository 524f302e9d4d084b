"""The recipes that need an accelerator, as far as they go without one."""

import json

from bakeproof.host.demo.model import ensure_model
from support.serving import recipe_services, run_program

MISTAKES = {
    "unknown flag": ["vllm", "serve", "/model", "--no-such-flag"],
    "unknown key": ["vllm", "serve", "/model", "--kv-transfer-config", '{"kv_conector": "x"}'],
    "unknown protocol": ["vllm-router", "--kv-connector", "lmcache"],
}


def commands_of(docker, recipe):
    services = recipe_services(docker, recipe)
    return {name: service["command"] for name, service in services.items() if name != "pod"}


def parse(docker, image, recipes, options=()):
    commands = {
        f"{recipe} {name}": command
        for recipe in recipes
        for name, command in commands_of(docker, recipe).items()
    }
    everything = json.dumps(commands | MISTAKES)
    verdicts = run_program(
        docker, image, "parse_commands", everything, stand_in_driver=True, options=options
    )
    errors = {name: verdict["error"] for name, verdict in verdicts.items() if "error" in verdict}
    assert errors.keys() == MISTAKES.keys(), errors
    return verdicts


def test_the_cuda_image_takes_the_cuda_recipes_flags(docker, built_image):
    recipes = ["cuda-nixl", "cuda-mooncake", "cuda-lmcache"]
    verdicts = parse(docker, built_image("cuda"), recipes, ["--env=VLLM_TARGET_DEVICE=cpu"])
    for server in ("prefill", "decode"):
        assert verdicts[f"cuda-lmcache {server}"] == {
            "connector": "lmcache.integration.vllm.lmcache_mp_connector",
            "on_failure": "recompute",
        }


def test_the_rehearsal_takes_the_cann_recipes_flags(docker, built_image):
    verdicts = parse(docker, built_image("cann-rehearsal"), ["cann"])
    assert verdicts["cann prefill"]["connector"].startswith("vllm_ascend.")


def test_the_routers_nixl_protocol_drives_ascends_mooncake_connector(docker, built_image):
    commands = json.dumps(commands_of(docker, "cann"))
    model = [f"--volume={ensure_model()}:/model:ro"]
    image = built_image("cann-rehearsal")
    seen = run_program(
        docker, image, "ascend_protocol", commands, stand_in_driver=True, options=model
    )
    assert len(seen["prefill"]["blocks"]) == 3
    assert seen["decode"] == {
        **seen["prefill"],
        "status": "WAITING_FOR_REMOTE_KVS",
        "port": 14100,
        "tokens": 300,
    }
