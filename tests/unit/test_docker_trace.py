import pytest

from bakeproof.host.docker.client import shown_command


@pytest.mark.parametrize(
    "words",
    [
        ["--env=TOKEN=hunter2"],
        ["--env", "TOKEN=hunter2"],
        ["-e", "TOKEN=a=hunter2"],
        ["--build-arg=INDEX=hunter2"],
        ["--set=cuda.args.MIRROR=hunter2"],
        ["http://me:hunter2@127.0.0.1/simple"],
        ["-c", "print(1)\nprint('hunter2')"],
    ],
)
def test_a_traced_command_holds_no_secret(words):
    shown = shown_command(["create", "--user=0", *words, "image"])
    assert shown.startswith("docker create --user=0 ") and shown.endswith(" image")
    assert "hunter2" not in shown
