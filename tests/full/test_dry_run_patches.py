"""Each patch whose fault one server on one device can show: a dry run fails without it.

vllm/003 is in tests/images/dryrun/test_cann.py. These can't be shown, and have only their proofs:

- vllm/001, the port that is handed out twice: it is a race. Its endless loop is shown here.
- vllm/002: that socket is bound only for readers on another node.
- vllm/003 on 0.34: the blocks are overwritten by a kernel, and no kernel runs.
- lmcache/001 and 002: they need an LMCache server whose retrieve fails, or has too few blocks.
- lmcache/003: the connector doesn't start without an LMCache server, which shares GPU memory.
"""

import json

import pytest

from support.dry_run import dry_run_report
from support.rehearsal import changed_image, without_patch

# Empties config.json for a second when the server first opens it, as a sidecar's refresh does.
REFRESHER = """
import sys, threading
from pathlib import Path

def refresh(event, arguments):
    if event == "open" and str(arguments[0]).endswith("/model/config.json"):
        file = Path(arguments[0])
        if not (mark := file.with_name("refreshed")).exists():
            mark.mkdir()
            content = file.read_bytes()
            file.write_bytes(b"")
            threading.Timer(1, file.write_bytes, [content]).start()

sys.addaudithook(refresh)
"""


@pytest.fixture(scope="module")
def image(built_image):
    return built_image("cann-rehearsal")


def test_001_a_start_with_vllm_port_in_the_data_parallel_range(docker, image):
    ports = ("--env=VLLM_PORT=20000", "--env=VLLM_DP_MASTER_PORT=20000")
    assert dry_run_report(image, "910b", *ports)["status"] == 0
    with without_patch(docker, image, "001_open_port_once.patch") as unpatched:
        report = dry_run_report(unpatched, "910b", *ports, "--timeout=45")
    (finding,) = report["findings"]
    assert (report["status"], finding["code"]) == (1, "serve-hung")
    assert "get_open_port" in json.dumps(finding)


def test_004_a_start_while_the_configuration_is_refreshed(docker, image, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(REFRESHER)
    steps = "COPY sitecustomize.py /refresher/\nENV PYTHONPATH=/refresher:$PYTHONPATH"
    with changed_image(docker, image, steps, tmp_path) as refreshed:
        assert dry_run_report(refreshed, "910b")["status"] == 0
        with without_patch(docker, refreshed, "004_config_refresh.0.23.patch") as unpatched:
            report = dry_run_report(unpatched, "910b")
    (finding,) = report["findings"]
    assert report["status"] == 1
    assert "JSONDecodeError" in finding["message"]
