import pytest

from bakeproof.core.errors import BakeproofError
from bakeproof.doctor.launch import Program, read_launch


@pytest.mark.parametrize(
    "command",
    [
        ["vllm", "serve", "/m", "--port", "81", "-tp", "2"],
        ["/opt/venv/bin/vllm", "serve", "/m", "--port=81", "--tensor_parallel_size=2"],
        ["vllm", "serve", "--port", "81", "/m", "--port", "81", "-tp=2"],
        ["python3", "-m", "vllm.entrypoints.openai.api_server", "--model=/m", "--port=81", "-tp=2"],
        ["/bin/sh", "-c", 'exec vllm serve "${MODEL}" \\\n  --port $PORT -tp 2'],
        ["vllm serve /m --port 81 -tp 2"],
    ],
)
def test_every_spelling_of_a_command_reads_the_same(command):
    launch = read_launch(command, {"MODEL": "/m", "PORT": "81"})
    assert launch.program is Program.VLLM
    assert (launch.model, launch.flag("--port"), launch.local_workers) == ("/m", "81", 2)


def test_variables_set_in_the_command_count():
    assert read_launch(["env", "A=b=c", "vllm-router"], {"A": "old"}).variable("A") == "b=c"


def test_an_unknown_command_is_refused_without_quoting_it():
    with pytest.raises(BakeproofError, match="neither `vllm serve`") as caught:
        read_launch(["sglang", "--api-key", "hunter22"], {})
    assert "hunter22" not in caught.value.message


def test_flags_win_over_the_config_file(tmp_path):
    config = tmp_path / "serve.yaml"
    config.write_text(
        "model: /m\nport: 1\nhost: here\nkv-transfer-config:\n  kv_connector: NixlConnector\n"
    )
    launch = read_launch(["vllm", "serve", "--port", "2", "--config", str(config)], {})
    assert (launch.model, launch.flag("--port"), launch.flag("--host")) == ("/m", "2", "here")
    assert [connector.name for connector in launch.connectors] == ["NixlConnector"]


def test_a_broken_config_file_is_named_and_not_quoted(tmp_path):
    config = tmp_path / "serve.yaml"
    config.write_text("port: 1\napi-key: hunter22: [\n")
    [problem] = read_launch(["vllm", "serve", "--config", str(config)], {}).problems
    assert problem.message == "serve.yaml is not YAML (line 2)"


def test_connectors_come_from_json_dotted_flags_and_a_multi_connector():
    command = [
        *("vllm", "serve", "--kv-transfer-config.kv_connector", "MultiConnector"),
        "--kv_transfer_config.kv_connector_extra_config.connectors",
        '[{"kv_connector": "A"}, {"kv_connector": "B"}, 3]',
    ]
    assert [c.name for c in read_launch(command, {}).connectors] == ["MultiConnector", "A", "B"]


def test_json_that_lost_its_quotes_is_a_problem():
    launch = read_launch(["vllm", "serve", "--kv-transfer-config", "{kv_connector:A}"], {})
    assert [problem.outcome for problem in launch.problems] == ["malformed"]


@pytest.mark.parametrize(
    ("flags", "workers"),
    [
        ("-tp 2 -pp 2 -dp 2", 8),
        ("-tp 2 -dp 8 --data-parallel-size-local 2", 4),
        ("-tp 2 -dp 8 --data-parallel-rank 3", 2),
        ("-tp 16 --nnodes 2", 8),
        ("-tp 16 --distributed-executor-backend ray", 1),
    ],
)
def test_devices_on_other_machines_are_not_asked_of_this_one(flags, workers):
    assert read_launch([f"vllm serve m {flags}"], {}).local_workers == workers
