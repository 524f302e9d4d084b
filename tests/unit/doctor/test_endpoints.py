import json
import socket
import threading
from dataclasses import astuple

import pytest

from support.doctor import diagnose, outcomes, refusing_port, server

RPC = "AIBRIX_LLM_KV_CACHE_RPC_ENDPOINT"
ROUTER = ["vllm-router", "--port", "0", "--prometheus-port", "0"]
FINE, REFUSED = ("ok", "fine"), ("error", "refused")


def vllm(**kv_transfer):
    return ["vllm", "serve", "--port", "0", "--kv-transfer-config", json.dumps(kv_transfer)]


@pytest.mark.parametrize(
    ("endpoint", "reason"),
    [
        ("cache", "no port"),
        (":9600", "no host"),
        ("cache:96OO", "not a number"),
        ("cache:70000", "not a number"),
        ("ca che:9600", "not a valid name"),
        ("10.0.0:9600", "not a valid IP"),
        ('"cache:9600"', "quotation marks"),
        ("$(CACHE_HOST):9600", "never expanded"),
        ("tcp://cache:9600", "tcp:// is not taken"),
    ],
)
def test_a_malformed_endpoint_is_named(endpoint, reason):
    [line] = diagnose("vineyard-rpc", env={RPC: endpoint})
    assert (line.outcome, line.source, line.subject) == ("malformed", RPC, endpoint)
    assert reason in line.message


@pytest.mark.parametrize(
    ("host", "hint"),
    [
        ("coder-kvcahce-rpc", "did you mean coder-kvcache-rpc:9601?"),
        ("coder-kvcache-rpc.wrong-namespace", "did you mean coder-kvcache-rpc:9601?"),
        ("coder-kvcache-rpc", "the Service exists"),
        ("zzz", "check the name"),
    ],
)
def test_a_dns_failure_suggests_the_nearest_service(host, hint):
    env = {
        RPC: f"{host}:9600",
        "CODER_KVCACHE_RPC_SERVICE_HOST": "127.0.0.1",
        "CODER_KVCACHE_RPC_SERVICE_PORT": "9601",
        "CODER_KVCACHE_ETCD_SERVICE_HOST": "127.0.0.1",
    }
    [line] = diagnose("vineyard-rpc", env=env)
    assert line.outcome == "dns-failure"
    assert line.hint.startswith(hint)


def test_lookups_that_hang_are_made_together_and_abandoned():
    asked, release = [], threading.Event()

    def hang(host, port):
        asked.append(host)
        release.wait()
        raise socket.gaierror

    hosts = [f"w{number}" for number in range(40)]
    command = [*ROUTER, "--worker-urls", *(f"http://{host}:8000" for host in hosts)]
    lines = diagnose("worker", command, resolver=hang, timeout=0.5)
    release.set()
    assert sorted(asked) == sorted(hosts)
    assert outcomes(lines) == [("error", "dns-failure")] * 40
    assert "no answer in 0.5 s" in lines[0].message


def test_nothing_is_contacted_unless_it_is_configured(monkeypatch):
    contacted = []
    monkeypatch.setattr(socket.socket, "connect", lambda _, target: contacted.append(target))
    env = {"HF_ENDPOINT": "http://hub", "HTTP_PROXY": "http://proxy:1", "A_SERVICE_HOST": "a"}
    command = ["vllm", "serve", "org/model", "--port", "0"]
    assert diagnose("model", command, env, resolver=lambda *name: contacted.append(name))
    assert contacted == []


def test_the_next_address_of_a_name_is_tried():
    with refusing_port() as dead, server() as live:
        both = [(socket.AF_INET, 0, 0, "", ("127.0.0.1", port)) for port in (dead, live)]
        lines = diagnose(
            "lmcache", env={"LMCACHE_REMOTE_URL": "lm://c:1"}, resolver=lambda *_: both
        )
    assert outcomes(lines) == [FINE]


def test_another_service_on_vineyards_port_is_not_fine():
    with server(b"HTTP/1.1 400 Bad Request\r\n\r\n") as port:
        [line] = diagnose("vineyard-rpc", env={RPC: f"127.0.0.1:{port}"})
    assert line.outcome == "wrong-service"


def test_a_socket_alone_is_not_enough_for_the_cache():
    [line] = diagnose("vineyard-rpc", env={"AIBRIX_LLM_KV_CACHE_SOCKET": "/no/such.sock"})
    assert outcomes([line]) == [("error", "not-set")]
    assert "needs RPC even when IPC works" in line.message


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        (b"HTTP/1.1 200 OK\r\n\r\n", "fine"),
        (b"HTTP/1.1 401 Unauthorized\r\n\r\n", "fine"),
        (b"HTTP/1.1 503 No\r\n\r\n", "unhealthy"),
        (b"HTTP/1.1 302 Found\r\nLocation: http://elsewhere/\r\n\r\n", "wrong-service"),
        (b"-ERR unknown command\r\n", "wrong-service"),
        (b"", "wrong-service"),
    ],
)
def test_a_worker_is_asked_for_its_health(reply, outcome):
    requests = []
    with server(reply, requests) as port:
        url = f"http://me:hunter22@127.0.0.1:{port}"
        [line] = diagnose("worker", [*ROUTER, "--worker-urls", url])
    assert line.outcome == outcome
    [request] = requests
    assert request.startswith(b"GET /health HTTP/1.1")
    assert b"hunter22" not in request


def test_a_silent_worker_times_out():
    with server(None) as port:
        command = [*ROUTER, "--worker-urls", f"http://127.0.0.1:{port}"]
        assert outcomes(diagnose("worker", command, timeout=0.3)) == [("error", "timed-out")]


def test_https_to_a_plain_worker_is_a_tls_failure():
    with server(b"HTTP/1.1 400 Bad Request\r\n\r\n") as port:
        [line] = diagnose("worker", [*ROUTER, "--worker-urls", f"https://127.0.0.1:{port}"])
    assert line.outcome == "tls-failure"


def test_prefill_bootstrap_and_decode_each_have_a_line():
    with server(b"HTTP/1.1 200 OK\r\n\r\n") as live, refusing_port() as dead:
        flags = f"--vllm-pd-disaggregation --prefill http://127.0.0.1:{live} {dead} --decode d:1"
        lines = diagnose("worker", [*ROUTER, "--kv-connector=mooncake", *flags.split()])
    assert outcomes(lines) == [FINE, REFUSED, ("error", "malformed")]
    assert "--kv-connector nixl" in lines[1].hint
    assert lines[2].hint == "write it as http://HOST:PORT"


def test_a_router_without_a_decode_server_is_told_so():
    [line] = diagnose("worker", [*ROUTER, "--vllm-pd-disaggregation", "--prefill", "x"])[:1]
    assert (line.source, line.outcome) == ("--decode", "not-set")


def test_mooncakes_master_and_metadata_servers(tmp_path):
    config = tmp_path / "mooncake.json"
    env = {"MOONCAKE_CONFIG_PATH": str(config)}
    assert outcomes(diagnose("mooncake-master", env=env)) == [("error", "missing")]
    with server() as live, refusing_port() as dead:
        etcd = f"etcd://127.0.0.1:{live};127.0.0.1:{dead}"
        settings = {"master_server_address": f"127.0.0.1:{dead}", "metadata_server": etcd}
        config.write_text(json.dumps(settings))
        assert outcomes(diagnose("mooncake-master", env=env)) == [REFUSED]
        assert outcomes(diagnose("mooncake-metadata", env=env)) == [FINE, REFUSED]
        env["MOONCAKE_MASTER"] = f"127.0.0.1:{live}"
        assert outcomes(diagnose("mooncake-master", env=env)) == [FINE]


def test_lmcaches_servers_and_its_failure_policy():
    with server() as live, refusing_port() as dead:
        extra = {"lmcache.mp.server_urls": f"tcp://127.0.0.1:{live}, 127.0.0.1:{dead}"}
        settings = {"kv_connector": "LMCacheMPConnector", "kv_connector_extra_config": extra}
        default = diagnose("lmcache", vllm(**settings))
        recompute = diagnose("lmcache", vllm(**settings, kv_load_failure_policy="recompute"))
    assert outcomes(default) == [FINE, REFUSED, ("warning", "fails-requests")]
    assert outcomes(recompute) == [FINE, REFUSED]


def test_lmcaches_config_file(tmp_path):
    config = tmp_path / "lmcache.yaml"
    config.write_text('chunk_size: 256\nremote_url: "redis://cache"  # shared\n')
    [line] = diagnose("lmcache", env={"LMCACHE_CONFIG_FILE": str(config)})
    assert (line.subject, line.outcome) == ("redis://cache:6379", "dns-failure")


@pytest.mark.parametrize(
    "url",
    [
        "redis://me:XSECRETX@cache:6379/0",
        "redis://:XSECRETX@cache",
        "redis://me:XSE,CR;ETX@cache:1,other:2",
        "redis://me:XSE@CRETX@cache:1",
        "redis://me:XSE/CRETX@cache:1",
        "redis://me:XSE#CRETX@cache:1",
        "redis://me:XSE CRETX@cache:99999",
        "redis://me:XSECRETX",
        "me:XSECRETX@cache:1",
        "redis://cache:1/?password=XSE,CRETX",
        "redis://cache:1/?password=XSE@CRETX",
        "http://cache:1/XSECRETX",
        "s3://key:XSECRETX@bucket",
    ],
)
def test_no_part_of_a_password_is_printed(url):
    env = {"LMCACHE_REMOTE_URL": url, RPC: url, "MOONCAKE_MASTER": url}
    lines = diagnose(None, env=env) + diagnose(None, [*ROUTER, "--worker-urls", url])
    assert {"lmcache", "vineyard-rpc", "mooncake-master", "worker"} <= {x.check for x in lines}
    printed = repr([astuple(line) for line in lines])
    assert "XSE" not in printed
    assert "ETX" not in printed


@pytest.mark.parametrize(
    ("model", "flags", "env"),
    [
        ("XSECRETX", [], {"HF_TOKEN": "XSECRETX\n"}),
        ("/models/XSECRETX", ["--api-key", "first-key", "XSECRETX"], {}),
        ("https://store/model?X-Signature=XSECRETX", [], {}),
        ("s3://key:XSECRETX@bucket/model", [], {}),
    ],
)
def test_a_secret_in_the_wrong_place_is_hidden(model, flags, env):
    [line] = diagnose("model", ["vllm", "serve", model, "--port", "0", *flags], env)
    assert "XSECRETX" not in repr(line)
    assert "***" in line.subject
