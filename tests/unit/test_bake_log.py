import base64
import json

import pytest

from bakeproof.host.build.bake_run import BuildLog

GATE = "[cuda gate 1/1] RUN --network=none /run/tools/bin/run-module bakeproof check --here"


def log_of(name, error, output):
    log = BuildLog(verbose=False)
    log.feed(
        json.dumps({"vertexes": [{"digest": "0", "name": "other", "error": "context canceled"}]})
    )
    log.feed(json.dumps({"vertexes": [{"digest": "1", "name": name, "error": error}]}))
    log.feed(json.dumps({"logs": [{"vertex": "1", "data": base64.b64encode(output).decode()}]}))
    return log


@pytest.mark.parametrize(
    ("step", "code", "status"),
    [(GATE, 1, 1), (GATE, 2, 2), (GATE, 137, 2), ("[tools fetch 2/2] RUN pip install", 1, 2)],
)
def test_only_a_faulty_image_exits_1(step, code, status):
    failure = log_of(step, f"process failed: exit code: {code}", b"the cause\n").failure()
    assert failure.exit_status == status
    assert failure.message.endswith("says:\n\nthe cause")


@pytest.mark.parametrize("prefix", ["[cuda gate 1/1]", "[cuda linux/arm64 gate  2/10]"])
def test_a_fault_names_its_target_and_stage(prefix):
    name = GATE.replace("[cuda gate 1/1]", prefix)
    failure = log_of(name, "process failed: exit code: 1", b"[cpu patched 1/1]").failure()
    assert (failure.target, failure.stage) == ("cuda", "gate")


def test_a_failure_outside_any_step_is_passed_on():
    log = BuildLog(verbose=False)
    log.feed("ERROR: no builder found\n")
    assert log.failure().message == "the build couldn't run: no builder found"
