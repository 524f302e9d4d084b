from bakeproof.host import network


def build_image(docker, tag, dockerfile, context, *options):
    """Builds a fixture image from Dockerfile text, and returns its tag."""
    options = [*network.docker_build_options(docker), *options]
    docker.run(
        "buildx", "build", "--load", "-t", tag, "-f-", *options, str(context), input=dockerfile
    )
    return tag


def run_in(docker, image, *command, options=(), check=True):
    """Runs a command in a throw-away container with no network."""
    flags = ["--rm", "--pull=never", "--network=none", "--entrypoint=", *options]
    return docker.run("run", *flags, image, *command, check=check)
