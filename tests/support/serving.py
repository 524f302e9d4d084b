"""Runs the programs of the serving tests in an image, as OpenShift would."""

import json
import shlex

from bakeproof.host.demo.group import describe
from support.cli import REPOSITORY
from support.images import run_in

# In group 0, and in no image's passwd file.
ARBITRARY_USER = "1000680000:0"
PROGRAMS = REPOSITORY / "tests/support/in_image"
_QUIET = (
    "VLLM_NO_USAGE_STATS=1",
    "DO_NOT_TRACK=1",
    "LMCACHE_TRACK_USAGE=false",
    "HF_HUB_OFFLINE=1",
)


def try_program(docker, image, name, *arguments, stand_in_driver=False, options=()):
    script = f"exec python3 -B {shlex.join([f'/programs/{name}.py', *arguments])}"
    if stand_in_driver:
        script = (
            "bakeproof check --here --write-standins /tmp/driver >&2"
            f' && export LD_LIBRARY_PATH="$LD_LIBRARY_PATH:/tmp/driver" && {script}'
        )
    options = [
        *(f"--env={setting}" for setting in (*_QUIET, "VLLM_HOST_IP=127.0.0.1")),
        *(f"--user={ARBITRARY_USER}", f"--volume={PROGRAMS}:/programs:ro", "--init", *options),
    ]
    command = ("timeout", "--signal=KILL", "1200", "sh", "-c", script)
    return run_in(docker, image, *command, options=options, check=False)


def run_program(*args, **options):
    """The JSON that the program prints on its last line."""
    result = try_program(*args, **options)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-6000:]
    return json.loads(result.stdout.splitlines()[-1])


def recipe_services(docker, recipe):
    """The recipe's services as Compose resolves them."""
    group = describe(docker, recipe, "image", REPOSITORY)
    return json.loads(group.compose("config", "--format=json").stdout)["services"]
