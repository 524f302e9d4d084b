"""The CPU recipe, end to end. The tests share one group, and the last one breaks it."""

import json
import secrets

import pytest

from bakeproof.host.demo.group import DECODE, PREFILL, ROUTER_METRICS, describe, running
from bakeproof.host.demo.model import ensure_model
from bakeproof.host.demo.prompt import PROMPT
from support.serving import ARBITRARY_USER, recipe_services

BLOCK = 128
ROUTED = "vllm_router_pd_requests_total"


@pytest.fixture(scope="module")
def group(docker, built_image):
    recipe = describe(docker, "cpu", built_image("cpu"), ensure_model(), RUN_AS=ARBITRARY_USER)
    with running(recipe) as group:
        yield group


def forget(group):
    """Empties the shared folder, and gives an option that bypasses the servers' own caches."""
    group.compose("exec", "-T", "prefill", "find", "/kv", "-mindepth", "1", "-delete")
    return {"cache_salt": secrets.token_hex()}


@pytest.fixture(scope="module")
def single_servers_text(group):
    """With nothing to load, one server computes the whole answer by itself."""
    received = group.tokens_received(PREFILL)
    text = group.answer(PROMPT, PREFILL, **forget(group))
    assert group.tokens_received(PREFILL) == received
    assert "Marta" in text
    return text


def test_it_runs_as_a_user_with_no_passwd_entry(group):
    for service in ("prefill", "decode", "router"):
        who = group.compose("exec", "-T", service, "sh", "-c", "id -u; id -un", check=False)
        assert who.stdout.split()[0] == ARBITRARY_USER.partition(":")[0]
        assert "cannot find name" in who.stderr


def test_the_cache_moves_and_the_text_is_a_single_servers(group, single_servers_text):
    received, routed = group.tokens_received(DECODE), group.metric(ROUTER_METRICS, ROUTED)
    assert group.answer(PROMPT, **forget(group)) == single_servers_text
    assert group.tokens_received(DECODE) == received + BLOCK
    assert group.metric(ROUTER_METRICS, ROUTED) == routed + 1


def test_streaming(group, single_servers_text):
    received = group.tokens_received(DECODE)
    reply = group.chat(PROMPT, stream=True, **forget(group))
    *events, last = [line.removeprefix("data: ") for line in reply.body.splitlines() if line]
    pieces = [json.loads(event)["choices"][0]["delta"].get("content") or "" for event in events]
    assert (reply.status, last, "".join(pieces)) == (200, "[DONE]", single_servers_text)
    assert len(pieces) > 2
    assert group.tokens_received(DECODE) == received + BLOCK


def doctors_lines(group, service, check):
    command = recipe_services(group.docker, "cpu")[service]["command"]
    doctor = ("bakeproof", "doctor", "--format=json", "--timeout=60", "--", *command)
    lines = json.loads(group.compose("exec", "-T", service, *doctor, check=False).stdout)["checks"]
    return [line["outcome"] for line in lines if line["check"] in check]


def test_the_doctor_agrees_that_it_can_start(group):
    assert set(doctors_lines(group, "decode", ("model", "cache", "shm"))) == {"fine"}
    assert doctors_lines(group, "decode", ("port",)) == ["in-use"]
    assert doctors_lines(group, "router", ("worker",)) == ["fine", "fine"]


def test_a_killed_worker_gives_an_error_and_not_a_hang(group):
    for service, outcomes in (("decode", ["fine", "refused"]), ("prefill", ["refused"] * 2)):
        group.compose("kill", service)
        for stream in (False, True):
            assert group.chat("Hello", timeout=90, stream=stream).status >= 500
        assert doctors_lines(group, "router", ("worker",)) == outcomes
