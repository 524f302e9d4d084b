"""A module of bakeproof in a container of someone's image."""

import io
import logging
import sys

import pytest

from bakeproof.host.docker.bakeproof_container import Invocation, bakeproof_container
from bakeproof.host.docker.scratch_container import archive_of

JOB = Invocation("job", "/.job", ["an argument"])
REPORTS = """
import logging, os, sys
import bakeproof

def main():
    logging.getLogger("bakeproof.job").debug("a trace")
    print("progress \\x1b[2J", file=sys.stderr)
    print(sys.argv[1], os.environ["GIVEN"], "py.typed" in os.listdir(bakeproof.__path__[0]))
    return 3
"""
WAITS_FOR_AN_ANSWER = """
import os, sys, time

def main():
    print("waiting", file=sys.stderr)
    for _ in range(600):
        if os.path.exists("/answer"):
            return 0
        time.sleep(0.1)
    return 1
"""


def container_with(docker, image, source, flags=()):
    files = archive_of({f"{JOB.library}/job.py": source.encode()})
    return bakeproof_container(docker, image, JOB, [files], flags)


@pytest.mark.parametrize(
    ("level", "trace"), [(logging.INFO, ""), (logging.DEBUG, "bakeproof.job: a trace\n")]
)
def test_it_gets_arguments_flags_data_files_and_the_hosts_trace(
    docker, python_image, capsys, caplog, level, trace
):
    caplog.set_level(level, "bakeproof")
    with container_with(docker, python_image, REPORTS, ["--env=GIVEN=a-secret"]) as container:
        result = container.run()
    assert (result.started, result.returncode) == (True, 3)
    assert result.stdout == "an argument a-secret True\n"
    assert capsys.readouterr().err == f"{trace}progress \\x1b[2J\n"
    assert ("running docker create" in caplog.text) == bool(trace)
    assert "a-secret" not in caplog.text


def test_progress_arrives_while_it_runs(docker, python_image, monkeypatch):
    class Answers(io.StringIO):
        def write(self, text):
            docker.run("exec", container.name, "touch", "/answer")

    with container_with(docker, python_image, WAITS_FOR_AN_ANSWER) as container:
        monkeypatch.setattr(sys, "stderr", Answers())
        assert container.run().returncode == 0


def test_a_start_that_fails_is_returned_and_not_shown(docker, debian_image, python_image, capsys):
    for image, cause in ((debian_image, "python3"), (python_image, "No module named 'absent'")):
        with container_with(docker, image, "import absent") as container:
            result = container.run()
        assert not result.started and cause in result.stderr
    assert capsys.readouterr().err == ""
