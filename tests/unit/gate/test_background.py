import os
import signal
import sys

import pytest

from bakeproof.check.background import Background
from bakeproof.core.errors import BakeproofError


def test_a_result_comes_back():
    with Background("sorting", sorted, [2, 1]) as job:
        assert job.result() == [1, 2]


def test_a_check_that_raises_is_never_taken_for_a_clean_one():
    with Background("number", int, "x") as job, pytest.raises(BakeproofError, match="ValueError"):
        job.result()


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere checks run in this process")
def test_a_check_that_is_killed_is_never_taken_for_a_clean_one():
    with (
        Background("greedy", lambda: os.kill(os.getpid(), signal.SIGKILL)) as job,
        pytest.raises(BakeproofError, match="the greedy check was stopped"),
    ):
        job.result()
