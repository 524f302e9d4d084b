"""Dry runs of the real images."""

import json

from support.cli import bakeproof
from support.pretended_gpu import run_with_standins
from support.serving import recipe_services


def dry_run_report(image, device, *options, flags=("--enforce-eager",)):
    """The JSON report, with the exit status under `status`. It builds no FlashInfer module."""
    arguments = (image, f"--device={device}", "--list-kernels", "--format=json", *options)
    result = bakeproof("dry-run", *arguments, "--", *flags)
    assert result.stdout, result.stderr
    return {**json.loads(result.stdout), "status": result.returncode}


def run_recipe(docker, image, recipe, device):
    """What came of a request to the recipe's router. See in_image/kv_group.py."""
    services = json.dumps(recipe_services(docker, recipe))
    return run_with_standins(docker, image, "kv_group", device, services)
