"""Which Docker the private engine runs."""

import pytest

from bakeproof.core.errors import BakeproofError
from bakeproof.host.docker import private_engine
from bakeproof.host.tools import apt


@pytest.mark.parametrize(
    ("newer", "suite"),
    [("exit 0", apt.NEXT_SUITE), ("exit 1", apt.SUITE), (None, apt.SUITE)],
    ids=["it runs", "it needs a newer glibc", "the mirror lacks it"],
)
def test_the_newer_one_is_taken_only_if_it_runs(tmp_path, monkeypatch, capsys, newer, suite):
    def unpack(packages, destination, suite):
        if suite == apt.NEXT_SUITE and newer is None:
            raise BakeproofError("can't fetch Debian packages")
        for program in ("usr/sbin/dockerd", "usr/bin/containerd"):
            (destination / program).parent.mkdir(parents=True)
            (destination / program).write_text(f"#!/bin/sh\n{newer}\n")
            (destination / program).chmod(0o755)

    monkeypatch.setenv("BAKEPROOF_HOME", str(tmp_path))
    monkeypatch.setattr(apt, "unpack", unpack)

    assert suite in private_engine.daemon_tree().name
    assert ("more slowly" in capsys.readouterr().err) == (suite == apt.SUITE)
