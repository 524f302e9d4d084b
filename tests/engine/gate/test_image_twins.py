"""Broken images and their healthy twins, run by Docker and judged by the command."""

from dataclasses import dataclass

import pytest

from support.gate import SITE, check, package

ANY_USER = '[require]\ndistributions = ["app"]\nimports = ["app"]\nany_user = true'
AS_STRANGER = ("--user=123456:0", "--entrypoint=python3")
USE_APP = ("-c", "import app; app.__file__.lower()")
WRITES_CACHE = package("app", "import os; os.makedirs(os.path.expanduser('~/.cache/app'))")
ASKS_NAME = package("app", "import getpass; getpass.getuser()")
ROUTER = {"/usr/local/bin/router": ("#!/usr/bin/python3\nimport router\n", 0o755)}
START = "#!/bin/sh\nexit 0\n"


@dataclass
class Twins:
    broken: tuple  # files, then Dockerfile lines
    healthy: tuple
    check: str
    culprit: str
    contract: str = ""
    run_flags: tuple = ()
    run_arguments: tuple = ()


TWINS = {
    "entrypoint: CRLF": Twins(
        ({"/start": (START.replace("\n", "\r\n"), 0o755)}, 'ENTRYPOINT ["/start"]'),
        ({"/start": (START, 0o755)}, 'ENTRYPOINT ["/start"]'),
        "entrypoint",
        "/start has CRLF",
    ),
    "non-root: USER has no passwd entry": Twins(
        ({}, "USER vllm"), ({}, "USER nobody"), "user", "no user vllm"
    ),
    "non-root: USER may not start the program": Twins(
        ({"/start": (START, 0o700)}, 'ENTRYPOINT ["/start"]', "USER 1000"),
        ({"/start": (START, 0o755)}, 'ENTRYPOINT ["/start"]', "USER 1000"),
        "user",
        "/start",
    ),
    "non-root: unreadable package": Twins(
        ({**package("app"), f"{SITE}/app": (None, 0o700)},),
        ({**package("app"), f"{SITE}/app": (None, 0o750)},),
        "user",
        f"{SITE}/app",
        ANY_USER,
        AS_STRANGER,
        USE_APP,
    ),
    "non-root: the build left a cache in a writable home": Twins(
        ({**WRITES_CACHE, "/h": (None, 0o775), "/h/.cache": (None, 0o755)}, "ENV HOME=/h"),
        ({**WRITES_CACHE, "/h": (None, 0o775), "/h/.cache": (None, 0o775)}, "ENV HOME=/h"),
        "user",
        "Permission denied: '/h/.cache/app'",
        ANY_USER,
        AS_STRANGER,
        USE_APP,
    ),
    "non-root: no name, with no contract": Twins(
        (ASKS_NAME, "USER 1234"),
        (ASKS_NAME, "USER 1234", "ENV LOGNAME=app"),
        "user",
        "No username set",
        run_arguments=("python3", *USE_APP),
    ),
    "swallowed build failure: nothing was installed": Twins(
        ({},),
        ({**package("router"), **ROUTER},),
        "package",
        "router",
        '[require]\ndistributions = ["router"]\nimports = ["router"]\ncommands = ["router -h"]',
        run_arguments=("router",),
    ),
    "swallowed build failure: the extension was never built": Twins(
        (package("app"),),
        ({**package("app"), f"{SITE}/app/_C.py": ""},),
        "import",
        "No module named 'app._C'",
        '[require]\nimports = ["app._C"]',
        run_arguments=("python3", "-c", "import app._C"),
    ),
    "native crash, with no contract": Twins(
        (package("app", "import atexit, ctypes; atexit.register(ctypes.string_at, 8)"),),
        (package("app", "import atexit, ctypes"),),
        "import",
        "import app crashes at exit",
        run_arguments=("python3", *USE_APP),
    ),
}


@pytest.mark.parametrize("name", TWINS)
def test_twins(docker, image, contract, name):
    twins = TWINS[name]
    flags = [contract(twins.contract)] if twins.contract else []

    def judge(recipe):
        made = image(*recipe)
        start = ("run", "--rm", "--pull=never", "--network=none", *twins.run_flags, made)
        works = docker.run(*start, *twins.run_arguments, check=False).returncode == 0
        return works, check(made, *flags)["errors"]

    works, (error,) = judge(twins.broken)
    assert not works
    assert error["check"] == twins.check
    assert twins.culprit in error["message"]
    assert error["hint"]
    assert judge(twins.healthy) == (True, [])
