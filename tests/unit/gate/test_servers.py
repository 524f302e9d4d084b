"""Servers that a contract names, and the ENTRYPOINT of an image with no contract."""

import contextlib
import os
import socket
import sys
from dataclasses import replace

import pytest

from bakeproof.check.context import Context
from bakeproof.check.finding import Severity
from bakeproof.check.options import Options
from bakeproof.check.probes.local import CannotProbe
from bakeproof.check.rules.servers import check_servers
from bakeproof.contract.model import Server
from bakeproof.contract.writer import dump_contract
from bakeproof.core.errors import BakeproofError
from support.dists import Venv
from support.gate import contract, subject, write_program

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="probes need Linux")

SERVER = """
import http.server, sys
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response({status})
        self.end_headers()
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200 if body == b'{{"n": 1}}' else 400)
        self.end_headers()
http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""
RESTARTS = """
import multiprocessing
class Worker(multiprocessing.get_context("fork").Process):
    def run(self):
        {work}
while True:
    worker = Worker()
    worker.start()
    worker.join()
"""
# A port that is bound and doesn't listen refuses every connection.
REFUSED = """
import socket
closed = socket.socket()
closed.bind(("127.0.0.1", 0))
def connect(): socket.create_connection(closed.getsockname())
"""
SURVIVED = """
import socket
try: socket.getaddrinfo("models.invalid", 443)
except OSError: pass
"""
FAULTS = {
    "a look-up that it survived excuses no OSError": (
        f"{SURVIVED}import os; os.close(999)",
        "fails at start: OSError",
    ),
    "nor an exception of its own": (
        f"{SURVIVED}class Broken(Exception): pass\nraise Broken",
        "fails at start: Broken",
    ),
    "one refused connection excuses no crash": (
        f"{REFUSED}try: connect()\nexcept OSError: pass\nraise RuntimeError('bad state')",
        "fails at start: RuntimeError",
    ),
    "nor a mistake in its handler": (
        f"{REFUSED}try: connect()\nexcept OSError: absent",
        "fails at start: NameError",
    ),
    "after it has opened its port": (
        "import select, socket\nport = socket.create_server(('127.0.0.1', 0))\n"
        "select.select([port], [], [], 3)\nimport absent",
        "fails at start: ModuleNotFoundError",
    ),
    "at start": ("import absent", "fails at start: ModuleNotFoundError"),
    "a word excuses nothing": (
        "raise RuntimeError('no device; set the environment variable; connection refused')",
        "fails at start: RuntimeError",
    ),
    "an unset variable excuses no other fault": (
        "import os; os.getenv('DEBUG'); len(object(), 1)",
        "fails at start: TypeError",
    ),
    "caught, shown, and given up on": (
        "import traceback\ntry: 1 / 0\nexcept Exception: print(traceback.format_exc())\nexit(3)",
        "fails at start: ZeroDivisionError",
    ),
    "crash": ("import ctypes; ctypes.string_at(8)", "crashes: SIGSEGV"),
    "on a request": (SERVER.format(status="{}[object()]"), "on GET /: KeyError: <object object at"),
    "restarted worker": (RESTARTS.format(work="1 / 0"), "in a worker: ZeroDivisionError"),
    "restarted worker's crash": (RESTARTS.format(work="import os; os.abort()"), "crashes"),
}
WANTS = {
    f"{SURVIVED}{REFUSED}connect()": "another service;",
    f"{SURVIVED}raise TimeoutError": "another service; it",
    f"{SURVIVED}import argparse; argparse.ArgumentParser().error('')": "an argument or",
    f"{SURVIVED}open('/absent/config.yaml')": "a file that",
    f"{REFUSED}connect()": "another service",
    f"{REFUSED}for _ in 1, 2:\n try: connect()\n except OSError: pass\nraise OSError": "another",
    "import argparse; p = argparse.ArgumentParser(); p.add_argument('--a', required=True)\n"
    "p.parse_args([])": "an argument or a setting",
    "import logging\ntry: 1 / 0\nexcept Exception: logging.exception('')\nexit(2)": "an arg",
    "import sys; sys.argv[2]": "an argument",
    "import os; os.environ['MODEL']": "a setting",
    "import os\nif not os.getenv('MODEL'):\n    raise ValueError": "a setting (MODEL)",
    "import os; int(os.getenv('PORT'))": "a setting (PORT)",
    "open('/absent/config.yaml')": "a file",
    "import socket; socket.getaddrinfo('database', 5432)": "another service at database",
    "import os; os.open('/dev/nvidia-absent', 0)": "a device",
}


@pytest.fixture
def venv(tmp_path):
    return Venv(tmp_path / "venv")


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as handle:
        return handle.getsockname()[1]


def check(venv, source, text="", static=False, **config):
    write_program(venv.prefix / "app.py", source)
    image = subject("/", text, env=venv.env, user=str(os.geteuid()), **config)
    with contextlib.ExitStack() as cleanup:
        image = replace(image, workdir=str(venv.prefix))
        return check_servers(Context(image, Options(static=static), cleanup, is_inferred=not text))


def start(venv, source, **options):
    return check(venv, source, entrypoint=("python", "app.py", "0"), **options)


def named(port, more=""):
    url = f"http://127.0.0.1:{port}/v1"
    return f'[[require.servers]]\ncommand = "python app.py {port}"\nurl = "{url}"\n{more}'


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_in_the_image_s_own_code_is_an_error(venv, name):
    source, expected = FAULTS[name]
    result = start(venv, source)
    (breakage,) = result.breakages
    assert expected in breakage.finding.message
    assert (breakage.finding.code, result.passed) == ("server-failed", [])
    if "request" in name or "worker" in name:
        assert start(venv, source) == result


@pytest.mark.parametrize("source", WANTS, ids=WANTS.values())
def test_what_only_a_deployment_gives_is_not_checked(venv, source):
    result = start(venv, source)
    assert (result.findings, result.breakages, result.passed) == ([], [], [])
    assert result.not_checked[0].startswith(f"ENTRYPOINT: it wants {WANTS[source]}")


def test_a_healthy_server_gets_a_request_though_it_logs_an_exception(venv):
    survived = "import logging\ntry: import absent\nexcept ImportError: logging.exception('x')\n"
    result = start(venv, survived + SERVER.format(status=404))
    assert (result.passed, result.breakages) == (["ENTRYPOINT starts and answers a request"], [])


def test_a_server_of_another_protocol_isn_t_blamed_for_our_request(venv):
    source = (
        "import json, socket\n"
        "json.loads(socket.create_server(('127.0.0.1', 0)).accept()[0].recv(99))"
    )
    result = start(venv, source)
    assert (result.breakages, result.passed) == ([], [])


def test_a_failed_download_is_named_and_is_an_error_only_for_a_required_server(venv, port):
    source = "import socket; socket.getaddrinfo('models.invalid', 443)"
    (warning,) = start(venv, source).findings
    (breakage,) = check(venv, source, named(port)).breakages
    assert (warning.severity, breakage.finding.severity) == (Severity.WARNING, Severity.ERROR)
    for finding in (warning, breakage.finding):
        assert finding.code == "server-download-failed"
        assert ("it wants", "a download from models.invalid") in finding.details


def test_a_client_that_gives_up_after_a_look_up_wants_a_download(venv):
    venv.install("hub", files={"hub.py": f"{SURVIVED}class Offline(OSError): pass\nraise Offline"})
    assert [one.code for one in start(venv, "import hub").findings] == ["server-download-failed"]


def test_a_start_up_script_s_missing_program_is_an_error_and_its_own_trial_is_not(venv):
    script = '#!/bin/sh\nset -e\npython -c "import absent" || true\n{}\n'
    program = venv.prefix / "start"
    write_program(program, script.format("absent-server"))
    (breakage,) = check(venv, "", cmd=(str(program),)).breakages
    assert "absent-server" in breakage.finding.message
    write_program(program, script.format("true"))
    assert check(venv, "", cmd=(str(program),)).passed == ["CMD runs, and ends with status 0"]


def test_a_fault_in_the_image_s_script_isn_t_blamed_on_the_packages_that_call_it(venv):
    venv.install("outer", files={"outer.py": "import inner\ndef run(f): inner.run(f)"})
    venv.install("inner", files={"inner.py": "def run(f): f()"})
    (breakage,) = start(venv, "import outer; outer.run(lambda: [].absent)").breakages
    assert (breakage.finding.hint, breakage.finding.package) == ("fix the code at that line", "")


def test_a_package_s_unset_variable_excuses_only_the_function_that_read_it(venv):
    source = (
        "import os\ndef start():\n    if not os.getenv('KEY'):\n        raise ValueError\n"
        "def loop(debug=lambda: os.getenv('DEBUG')):\n    if not debug():\n        raise ValueError"
    )
    venv.install("lib", files={"lib.py": source})
    assert "a setting (KEY)" in start(venv, "import lib; lib.start()").not_checked[0]
    assert len(start(venv, "import lib; lib.loop()").breakages) == 1


def test_what_is_never_started(venv):
    source = f"open('{venv.prefix}/ran', 'w')"
    with pytest.raises(CannotProbe, match="--static"):
        start(venv, source, static=True)
    assert start(venv, source, text="[require]").passed == []
    venv.install("vllm", files={"vllm/__init__.py": source, "vllm/serve.py": ""})
    (gap,) = check(venv, "", cmd=("sh", "-c", "exec python -m vllm.serve")).not_checked
    assert "left to the dry run" in gap
    assert not (venv.prefix / "ran").exists()


@pytest.mark.parametrize(
    ("status", "more", "expected"),
    [
        (200, "", None),
        (404, "", "with status 404"),
        (404, "request = { n = 1 }", None),
        (200, "request = '{\"n\": 2}'", "with status 400"),
        ("__import__('time').sleep(600)", "[probe]\ntimeout = 1", "doesn't answer"),
    ],
)
def test_a_required_server_must_answer(venv, port, status, more, expected):
    result = check(venv, SERVER.format(status=status), named(port, more))
    assert bool(result.passed) == (expected is None)
    assert [expected in one.finding.message for one in result.breakages] == [True][: bool(expected)]


def test_a_required_server_may_not_want_a_setting_or_borrow_another_s_port(venv):
    with socket.create_server(("127.0.0.1", 0)) as other:
        result = check(venv, "import os; os.environ['MODEL']", named(other.getsockname()[1]))
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()
    assert [one.finding.code for one in result.breakages] == ["server-did-not-answer"]


def test_the_new_keys_read_back_the_same():
    text = 'dry_run = "warn"\n[require]\nfeatures = ["connector:Nixl"]\n'
    read = contract(text + named(80, "request = { n = 1 }"))
    assert read.servers == (Server("python app.py 80", "http://127.0.0.1:80/v1", '{"n": 1}'),)
    assert (read.dry_run, read.features) == ("warn", ("connector:Nixl",))
    assert contract(dump_contract(read)) == read


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ('url = "http://a.invalid/"', "not an http:// address on loopback"),
        ('url = "http://127.0.0.1@a.invalid/"', "on loopback"),
        ('url = "https://127.0.0.1/"', "on loopback"),
        ('url = "http://127.0.0.1:port/"', "on loopback"),
        ('url = "http://[::1]/a b"', "%XX"),
        ('url = "http://localhost/"\nrequest = "{"', "is not JSON"),
        ('url = "http://localhost/"\nrequst = "{}"', "unknown key `requst`"),
        ("", "needs `url`"),
    ],
)
def test_a_bad_server_is_refused(keys, expected):
    with pytest.raises(BakeproofError, match=expected):
        contract(f'[[require.servers]]\ncommand = "serve"\n{keys}')
