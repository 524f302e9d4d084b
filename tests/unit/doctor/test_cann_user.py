import pwd

import pytest

from bakeproof.doctor.cann import check_cann_user, check_cann_workdir
from bakeproof.doctor.launch import read_launch
from support.doctor import outcomes


@pytest.mark.parametrize(
    ("flags", "status"), [("", "warning"), ("-tp 2", "error"), ("-dp 2", "error")]
)
def test_a_uid_with_no_passwd_entry_stops_several_workers(monkeypatch, flags, status):
    launch = read_launch([f"vllm serve m {flags}"], {})
    entries = {}
    monkeypatch.setattr("os.geteuid", lambda: 4321)
    monkeypatch.setattr(pwd, "getpwuid", entries.__getitem__)
    assert outcomes(check_cann_user(launch)) == [(status, "no-passwd-entry")]
    entries[4321] = pwd.struct_passwd(("vllm", "x", 4321, 0, "", "/", "/bin/sh"))
    assert outcomes(check_cann_user(launch)) == [("ok", "fine")]


def test_the_working_directory_must_be_writable(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    assert outcomes(check_cann_workdir()) == [("ok", "fine")]
    monkeypatch.chdir("/proc")  # not even root can make a file there
    assert outcomes(check_cann_workdir()) == [("error", "not-writable")]
