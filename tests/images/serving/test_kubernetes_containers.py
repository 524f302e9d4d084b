"""The doctors and the router of the Kustomize bases, run as their manifests say."""

import json

import pytest

from bakeproof.host.demo.model import ensure_model
from bakeproof.host.docker.scratch_container import scratch_container
from support.images import run_in
from support.kubernetes import FOLDER, docker_flags, environment, pod_templates, render

TARGETS = {"cuda": "cuda", "cann": "cann-rehearsal"}
SERVERS = """
import http.server, json
class Server(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = json.dumps({"from": self.headers["Host"], "kv_transfer_params": {}}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
    do_POST = do_GET
http.server.ThreadingHTTPServer(("127.0.0.1", 8000), Server).serve_forever()
"""
ASK = """
import sys, time, urllib.request as http
open_url = http.build_opener(http.ProxyHandler({})).open
for _ in range(600):
    try:
        open_url(sys.argv[1] + "/health")
        break
    except OSError:
        time.sleep(0.2)
question = b'{"model": "model", "prompt": "Hello"}', {"Content-Type": "application/json"}
print(open_url(http.Request(sys.argv[1] + "/v1/completions", *question)).read().decode())
"""


def flags_of(pod, container):
    variables = [f"--env={name}={value}" for name, value in environment(container).items()]
    return [*docker_flags(pod, container), *variables]


@pytest.mark.parametrize("backend", TARGETS)
@pytest.mark.parametrize("role", ["server", "prefill"])
def test_a_servers_doctor_misses_only_the_device(docker, built_image, backend, role):
    (template,) = pod_templates(render(FOLDER / backend / role)).values()
    (doctor,) = template["spec"]["initContainers"]
    options = [*flags_of(template["spec"], doctor), f"--volume={ensure_model()}:/model:ro"]
    command = [*doctor["command"][:-1], "--format=json", "--timeout=60", "--", *doctor["args"]]
    result = run_in(docker, built_image(TARGETS[backend]), *command, options=options, check=False)
    checks = json.loads(result.stdout)["checks"]
    faults = {one["check"] for one in checks if one["status"] in ("error", "warning")}
    assert faults == {"driver", "devices"}, checks


@pytest.mark.parametrize("backend", TARGETS)
def test_the_router_passes_its_doctor_and_routes(docker, built_image, backend):
    image = built_image(TARGETS[backend])
    pod = pod_templates(render(FOLDER / backend / "group"))["llm-router"]["spec"]
    (doctor,), (router,) = pod["initContainers"], pod["containers"]
    names = [f"--add-host=llm-server-{role}:127.0.0.1" for role in ("prefill", "decode")]

    with scratch_container(docker, image, ["python3", "-ISc", SERVERS], names) as servers:
        docker.run("start", servers)

        def run(container, *options):
            shared = ["--rm", "--pull=never", f"--network=container:{servers}", "--entrypoint="]
            command = [*container["command"], *container["args"]]
            flags = [*shared, *flags_of(pod, container), *options]
            return docker.run("run", *flags, image, *command).stdout.strip()

        def ask(port):
            url = f"http://127.0.0.1:{port}"
            return json.loads(docker.run("exec", servers, "python3", "-ISc", ASK, url).stdout)

        ask(8000)
        assert "llm-server-decode" in run(doctor)
        running = run(router, "--detach")
        try:
            assert ask(router["ports"][0]["containerPort"])["from"] == "llm-server-decode:8000"
        finally:
            docker.run("rm", "--force", running)
