"""Dry runs of the real images."""

import json

from bakeproof.dryrun.requests import TEXT_REQUESTS
from bakeproof.host.check.dry_run import Request, dry_run_image
from support.cli import bakeproof
from support.serving import recipe_services
from support.simulated_gpu import run_with_standins


def dry_run_report(image, device, *options, flags=("--enforce-eager",)):
    """The JSON report, with the exit status under `status`. It builds no FlashInfer module."""
    arguments = (image, f"--device={device}", "--list-kernels", "--format=json", *options)
    result = bakeproof("dry-run", *arguments, "--", *flags)
    assert result.stdout, result.stderr
    print(result.stdout)  # pytest cuts a long value short
    return {**json.loads(result.stdout), "status": result.returncode}


def assert_answered(report):
    assert (report["status"], report["findings"]) == (0, []), report
    assert report["requests"] == list(TEXT_REQUESTS)
    assert [line for line in report["not_checked"] if "only listed" not in line] == []


def locked_down_start(docker, image, device, flags=()):
    """The outcome for a user of no known group, on a read-only root, with an empty mounted home."""
    options = ["--user=10001:10001", "--read-only", "--tmpfs=/tmp:exec", "--tmpfs=/cache:exec"]
    request = Request(device, flags=tuple(flags), build_kernels=False)
    run = dry_run_image(docker, image, request, options, {"HOME": "/cache"})
    assert run.outcome.answered, run
    return run.outcome


def run_recipe(docker, image, recipe, device):
    """What came of a request to the recipe's router. See in_image/kv_group.py."""
    services = json.dumps(recipe_services(docker, recipe))
    return run_with_standins(docker, image, "kv_group", device, services)
