from bakeproof.host.tools import network


def build_image(docker, tag, dockerfile, context, *options):
    """Builds a fixture image from Dockerfile text, and returns its tag."""
    options = [*_network_options(docker), *options]
    docker.run(
        "buildx", "build", "--load", "-t", tag, "-f-", *options, str(context), input=dockerfile
    )
    return tag


def run_in(docker, image, *command, options=(), check=True):
    """Runs a command in a throw-away container with no network."""
    flags = ["--rm", "--pull=never", "--network=none", "--entrypoint=", *options]
    return docker.run("run", *flags, image, *command, check=check)


def _network_options(docker):
    """The host's mirrors, CA and network, as flags of `docker buildx build`."""
    variables = network.bake_variables(docker)
    mirrors = ("PACKAGE_INDEX", "DEBIAN_MIRROR", "CONDA_CHANNEL")
    options = [f"--build-arg={name}={variables[name]}" for name in mirrors if name in variables]
    if variables.get("NETWORK") == "host":
        options += ["--network=host", "--allow=network.host"]
    if bundle := variables.get("CA_BUNDLE"):
        options.append(f"--secret=id=ca,src={bundle}")
    return options
