"""Failures from public bug reports, rebuilt with the real packages and checked with no contract.

The cases are model-labelled. Each healthy twin is the broken image after the printed fix.
"""

import json
from functools import cache

import pytest

from support.gate import check
from support.images import run_in
from support.real_failures import engines, services
from support.real_failures.recipe import build

CASES = {**engines.CASES, **services.CASES}
check_once = cache(check)


@pytest.fixture
def twins(docker, python_image, built_image, report):
    """The ids of the broken image and the healthy one."""
    case, tags = CASES[report], []
    base = built_image(case.target) if case.target else python_image
    try:
        for kind, steps in (("broken", case.broken), ("healthy", case.broken + case.fix)):
            tags.append(build(docker, f"bakeproof-test/real:{kind}", python_image, base, steps))
        yield docker.run("inspect", "--format={{.Id}}", *tags).stdout.split()
    finally:
        docker.run("rmi", *tags, check=False)


@pytest.mark.parametrize("report", CASES)
def test_the_cause_is_named_and_its_fix_mends_it(docker, twins, report):
    case = CASES[report]
    before, after = (run_in(docker, image, *case.proof, check=False) for image in twins)
    assert before.returncode != 0
    assert after.returncode == 0, after.stderr

    broken, healthy = map(check_once, twins)
    (found,) = (
        row
        for row in broken["findings"]
        if row["code"] == case.code and case.cause in json.dumps(row)
    )
    assert found["severity"] == case.severity
    assert case.advice in found["hint"]
    assert [row for row in healthy["errors"] if row["package"] not in case.at_fault] == []
    assert not any(case.cause in json.dumps(row) for row in healthy["findings"])
    assert set(case.passes) <= set(healthy["passed"])


def test_the_doctor_names_a_read_only_cache(docker, built_image):
    """Center-for-AI-Innovation/LLMFlux#124. The fault is in how the image is run."""

    def run(*command, env=()):
        options = ["--read-only", "--tmpfs=/tmp:exec", *env]
        return run_in(docker, built_image("cuda"), *command, options=options, check=False)

    def cache_errors(env=()):
        lines = json.loads(run("bakeproof", "doctor", "--format=json", env=env).stdout)["checks"]
        return [line for line in lines if (line["check"], line["status"]) == ("cache", "error")]

    errors = cache_errors()
    assert any("FlashInfer" in line["message"] for line in errors)
    assert run("python", "-c", "import flashinfer").returncode != 0

    advised = [f"--env={line['hint'].split()[-3]}=/tmp" for line in errors]
    assert cache_errors(advised) == []
    assert run("python", "-c", "import flashinfer", env=advised).returncode == 0
