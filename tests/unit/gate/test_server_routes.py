"""The requests that go to the routes which a server lists, and what their failures count for."""

import contextlib
import json
import os
import sys
from dataclasses import replace

import pytest

from bakeproof.check.context import Context
from bakeproof.check.options import Options
from bakeproof.check.rules.servers import check_servers
from bakeproof.check.servers.openapi import least_requests
from support.dists import Venv
from support.gate import subject, write_program

# As much of Starlette as the hook watches: an error reply is made while its exception is handled.
SERVER = """
import http.server, json, os
import middleware, nltk.data, starlette.responses, web
ROUTES = {routes}
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        status, paths = 200, {{}}
        for method, path in map(str.split, ROUTES):
            paths[path] = {{method.lower(): {{}}}}
        try:
            eval(ROUTES.get(self.command + " " + self.path, "0"))
        except KeyError:
            status = starlette.responses.Response(404).status_code
        except Exception:
            status = starlette.responses.Response(500).status_code
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps({{"paths": paths}}).encode())
    do_POST = do_GET
http.server.HTTPServer(("127.0.0.1", 0), Handler).serve_forever()
"""
# It fails a request of its own before it gets any from outside.
ASKS_ITSELF = """
import middleware, os, starlette.responses
try:
    {request}
except Exception:
    starlette.responses.Response(500)
{then}
"""
GIVES_UP = "if not os.getenv('SHARE'):\n    raise ValueError('not reachable')"
PACKAGES = {
    "starlette": {
        "starlette/__init__.py": "",
        "starlette/responses.py": "class Response:\n"
        "    def __init__(self, status): self.status_code = status",
    },
    "middleware": {"middleware.py": "def name(route): route.path\ndef size(x): len(x)"},
    "web": {"web.py": "class Router: ..."},
    "nltk": {
        "nltk/__init__.py": "",
        "nltk/data.py": "def find(): raise LookupError('\\33[93mpunkt')",
    },
}


def body(schema, kind="application/json"):
    return {"post": {"requestBody": {"content": {kind: {"schema": schema}}}}}


def test_each_route_gets_the_least_that_it_accepts():
    fields = {
        "texts": {"type": "array", "items": {"anyOf": [{"type": "string"}, {"type": "null"}]}},
        "mode": {"enum": ["fast", "slow"]},
        "spare": {"type": "integer"},
    }
    query = {"name": "n", "in": "query", "required": True, "schema": {"type": "integer"}}
    description = {
        "paths": {
            "/embed": body({"$ref": "#/components/schemas/Job"}),
            "/find all": {"get": {"parameters": [query]}, "delete": {}},
            "/models/{name}": {"get": {}},
            "/upload": body({}, "multipart/form-data"),
        },
        "components": {"schemas": {"Job": {"properties": fields, "required": ["texts", "mode"]}}},
    }
    assert least_requests(json.dumps(description).encode()) == [
        ("GET", "/find%20all?n=1", ""),
        ("POST", "/embed", '{"texts": ["a"], "mode": "fast"}'),
    ]


@pytest.mark.parametrize("text", [b"", b"<html>", b"[]", b'{"paths": 1}', b"\xff"])
def test_what_is_no_description_gives_no_request(text):
    assert least_requests(text) == []


def check_routes(tmp_path, routes):
    return check_program(tmp_path, SERVER.format(routes=routes))


def check_program(tmp_path, source):
    venv = Venv(tmp_path / "venv")
    for name, files in PACKAGES.items():
        venv.install(name, files=files)
    write_program(venv.prefix / "app.py", source)
    image = subject("/", env=venv.env, user=str(os.geteuid()), cmd=("python", "app.py"))
    with contextlib.ExitStack() as cleanup:
        image = replace(image, workdir=str(venv.prefix))
        return check_servers(Context(image, Options(), cleanup, is_inferred=True))


@pytest.mark.skipif(sys.platform != "linux", reason="probes need Linux")
@pytest.mark.parametrize(("absent", "failing"), [("/", "/health"), ("/health", "/")])
def test_another_page_s_404_is_not_the_cause_of_a_failure(tmp_path, absent, failing):
    routes = {f"GET {absent}": "{}['page']", f"GET {failing}": "middleware.size(1)"}
    (breakage,) = check_routes(tmp_path, routes).breakages
    assert breakage.finding.message.startswith(f"CMD fails on GET {failing}: TypeError")


@pytest.mark.skipif(sys.platform != "linux", reason="probes need Linux")
def test_a_route_is_an_error_only_where_no_input_could_be_the_cause(tmp_path):
    routes = {
        "GET /fine": "0",
        "GET /mistake": "middleware.size(1)",
        "GET /no-model": "None.predict()",
        "POST /bad-input": "middleware.size(1.0)",
        "POST /data": "nltk.data.find()",
        "POST /import": "__import__('absent')",
        "POST /misfit": "middleware.name(web.Router())",
        "POST /misfit-again": "middleware.name(web.Router())",
        "POST /stop": "os._exit(1)",
    }
    result = check_routes(tmp_path, routes)
    hints = {one.finding.message.split(":")[0]: one.finding.hint for one in result.breakages}
    failed = ["GET /mistake", "POST /data", "POST /import", "POST /misfit"]
    assert list(hints) == [f"CMD fails on {request}" for request in failed]
    assert "LookupError: punkt" in result.breakages[1].finding.message
    assert "nltk.downloader" in hints["CMD fails on POST /data"]
    assert "pin an earlier web" in hints["CMD fails on POST /misfit"]
    for line, path in zip(result.not_checked, ["/no-model", "/bad-input", "/stop"], strict=True):
        assert path in line
    assert "CMD answers on 1 of its listed routes" in result.passed


@pytest.mark.skipif(sys.platform != "linux", reason="probes need Linux")
def test_a_server_that_stops_after_its_own_request_fails_by_that_request(tmp_path):
    source = ASKS_ITSELF.format(request="middleware.size(1)", then=GIVES_UP)
    (breakage,) = check_program(tmp_path, source).breakages
    assert breakage.finding.message.startswith("CMD fails on a request: TypeError")


@pytest.mark.skipif(sys.platform != "linux", reason="probes need Linux")
@pytest.mark.parametrize(
    ("own_request", "then"),
    [("None.predict()", GIVES_UP), ("middleware.size(1)", SERVER.format(routes={}))],
    ids=["it may only lack its model", "it recovers"],
)
def test_a_request_of_its_own_that_proves_no_fault(tmp_path, own_request, then):
    result = check_program(tmp_path, ASKS_ITSELF.format(request=own_request, then=then))
    assert not result.breakages
    assert result.passed or result.not_checked
