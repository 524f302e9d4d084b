"""The rehearsal's base as an image of its own. Bake normally keeps it in the build cache."""

from bakeproof.host.tools import network
from support.cli import REPOSITORY

TARGET = "cann-rehearsal-base"


def bake(docker, *args, cwd=REPOSITORY, **variables):
    """Plain `docker buildx bake`, with only what this host's network calls for."""
    env = {**network.bake_variables(docker), **variables}
    allow = ["--allow=network.host"] if env.get("NETWORK") == "host" else []
    allow += [f"--allow=fs.read={env['CA_BUNDLE']}"] if "CA_BUNDLE" in env else []
    command = ["buildx", "bake", "--progress=plain", *allow, *args]
    return docker.run(*command, cwd=cwd, env=env, check=False)


def build_base(docker, debian_image, tag="bakeproof-test/cann-rehearsal-base"):
    settings = [f"--set={TARGET}.tags={tag}", f"--set={TARGET}.output=type=docker"]
    result = bake(docker, TARGET, *settings, DEBIAN_IMAGE=debian_image)
    assert result.returncode == 0, result.stderr[-8000:]
    return tag
