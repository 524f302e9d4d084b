"""Each outcome of each transport, against real vineyardd processes.

vineyardd listens on every address, so it all happens in a container with no network.
"""

import json

import packaging
import pytest

from support.cli import REPOSITORY
from support.images import build_image

IPC, RPC = "AIBRIX_LLM_KV_CACHE_SOCKET", "AIBRIX_LLM_KV_CACHE_RPC_ENDPOINT"
LIVE_SOCKET, LIVE_PORT = "/run/live.sock", "127.0.0.1:9600"

# One server is live, one is killed and one is frozen.
START = r"""
set -e
echo 'nameserver 127.0.0.1' >/etc/resolv.conf
start() {
    /opt/vineyard/bdist/vineyardd --meta=local --size=8Mi --socket="/run/$1.sock" \
        --rpc_socket_port="$2" >"/run/$1.log" 2>&1 &
    until grep -qs 'for RPC' "/run/$1.log"; do kill -0 $!; sleep 0.1; done
}
start live 9600
start killed 9601; kill -KILL $!
start frozen 9602; sleep 1; kill -STOP $!
chmod 700 /run/live.sock
"""
# Runs a command beside a name server that never answers and a port that drops new connections.
BLACK_HOLES = """
import socket, subprocess, sys
names = socket.socket(type=socket.SOCK_DGRAM)
names.bind(("127.0.0.1", 53))
full = socket.create_server(("127.0.0.1", 9603), backlog=0)
waiting = socket.create_connection(("127.0.0.1", 9603))
sys.exit(subprocess.run(sys.argv[1:], timeout=60).returncode)
"""


@pytest.fixture(scope="module")
def container(docker, python_image):
    # The server's wheel fits every Python. The client's stops at 3.12, and isn't needed.
    dockerfile = f"""
        FROM {python_image}
        ARG PACKAGE_INDEX
        RUN --mount=target=/run/bin --mount=type=secret,id=ca /run/bin/with-network \\
            pip install --no-cache-dir --no-deps --target=/opt vineyard-bdist==0.24.2 \\
            && chmod +x /opt/vineyard/bdist/vineyardd
    """
    context = REPOSITORY / "dockerfiles/tools/bin"
    image = build_image(docker, "bakeproof-test/vineyard", dockerfile, context)
    options = ["--detach", "--pull=never", "--network=none", "--env=PYTHONPATH=/src:/needs"]
    options += [f"--volume={packaging.__path__[0]}:/needs/packaging:ro"]
    options += [f"--volume={REPOSITORY}/src:/src:ro", "--env=HOME=/tmp"]
    name = docker.run("run", *options, image, "sleep", "infinity").stdout.strip()
    try:
        docker.run("exec", name, "sh", "-c", START, timeout=300)
        yield name
    finally:
        docker.run("rm", "--force", name)


@pytest.fixture
def doctor(docker, container):
    def run(env, *flags, user="0", wrapper=()):
        options = [f"--user={user}", *(f"--env={name}={value}" for name, value in env.items())]
        command = [*wrapper, "python3", "-S", "-m", "bakeproof", "doctor", "--format=json", *flags]
        result = docker.run("exec", *options, container, *command, check=False)
        assert result.stderr == ""
        document = json.loads(result.stdout)
        assert result.returncode == min(document["errors"], 1)
        return [line for line in document["checks"] if line["check"].startswith("vineyard")]

    return run


@pytest.mark.parametrize(
    ("ipc", "rpc"), [(IPC, RPC), ("VINEYARD_IPC_SOCKET", "VINEYARD_RPC_ENDPOINT")]
)
def test_both_transports_are_fine(doctor, ipc, rpc):
    lines = doctor({ipc: LIVE_SOCKET, rpc: LIVE_PORT}, "--timeout=30")
    assert [(line["source"], line["message"]) for line in lines] == [
        (ipc, "fine: vineyardd 0.24.2 answers"),
        (rpc, "fine: vineyardd 0.24.2 answers"),
    ]


@pytest.mark.parametrize(
    ("path", "user", "outcome"),
    [
        ("/run/absent.sock", "0", "no-socket"),
        ("/run", "0", "no-socket"),
        (LIVE_SOCKET, "12345:0", "no-permission"),
        ("/run/killed.sock", "0", "nobody-listening"),
    ],
)
def test_ipc_fails_while_rpc_works(doctor, path, user, outcome):
    ipc, rpc = doctor({IPC: path, RPC: LIVE_PORT}, "--timeout=30", user=user)
    assert (ipc["status"], ipc["outcome"], rpc["outcome"]) == ("error", outcome, "fine")


@pytest.mark.parametrize(
    ("endpoint", "outcome"),
    [
        ("kvcahce-rpc:9600", "dns-failure"),
        ("127.0.0.1:9601", "refused"),
        ("127.0.0.1:9602", "timed-out"),
    ],
)
def test_rpc_fails_while_ipc_works(doctor, endpoint, outcome):
    ipc, rpc = doctor({IPC: LIVE_SOCKET, RPC: endpoint, "KVCACHE_RPC_SERVICE_HOST": "127.0.0.1"})
    assert (ipc["outcome"], rpc["status"], rpc["outcome"]) == ("fine", "error", outcome)
    assert rpc["message"].endswith("this cache needs RPC even when IPC works")
    assert ("did you mean kvcache-rpc:9600?" in rpc["hint"]) == (outcome == "dns-failure")


def test_one_live_endpoint_in_a_list_is_enough(doctor):
    _, dead, live = doctor({RPC: f"127.0.0.1:9601,{LIVE_PORT}"}, "--timeout=30")
    assert (dead["status"], live["status"]) == ("warning", "ok")


def test_it_exits_while_everything_still_hangs(doctor):
    env = {
        IPC: "/run/frozen.sock",
        RPC: "first:9600,second:9600,127.0.0.1:9602,127.0.0.1:9603",
        # The resolver would wait for longer than the wrapper does.
        "RES_OPTIONS": "timeout:30 attempts:5",
    }
    lines = doctor(env, wrapper=("python3", "-c", BLACK_HOLES))
    assert [line["message"].partition(";")[0] for line in lines] == [
        "timed out: connected, but no reply in 3 s",
        "DNS failure: first does not resolve (no answer in 3 s)",
        "DNS failure: second does not resolve (no answer in 3 s)",
        "timed out: connected, but no reply in 3 s",
        "timed out: no connection in 3 s",
    ]
