"""A fault that only one model or backend reaches fails the image only if that is required."""

import pytest

from support.dists import fake_python, install
from support.python_checks import findings_in, sole_error, sole_warning

MODELS = "vllm/model_executor/models"
CONNECTORS = "vllm/distributed/kv_transfer/kv_connector"
BACKENDS = "vllm/v1/structured_output"
FAULT = "def load():\n    from host import gone"
VLLM = {
    "vllm/__init__.py": "import vllm.model_executor.models.registry\n"
    "import vllm.distributed.kv_transfer.kv_connector.factory",
    f"{MODELS}/registry.py": "from . import interfaces\n"
    "MODELS = {'A': ('a', 'A'), 'Alias': ('a', 'A'), 'B': ('b', 'B')}",
    f"{MODELS}/interfaces.py": "",
    f"{MODELS}/a.py": "def tower():\n    from . import vision\n    import helper; helper.load()",
    f"{MODELS}/b.py": "",
    f"{MODELS}/vision.py": "",
    f"{CONNECTORS}/factory.py": "register('A', 'vllm.distributed.kv_transfer.kv_connector.a')\n"
    "register('B', 'vllm.distributed.kv_transfer.kv_connector.b')",
    f"{CONNECTORS}/a.py": "",
    f"{CONNECTORS}/b.py": "",
    f"{BACKENDS}/backend_a_a.py": "",
    f"{BACKENDS}/backend_b.py": "",
}


def checker(root, broken):
    site = fake_python(root)
    install(site, "host", files={"host.py": ""})
    install(site, "helper", files={"helper.py": FAULT if broken == "helper" else "load = print"})
    files = {path: FAULT if path == broken else text for path, text in VLLM.items()}
    install(site, "vllm", files=files, requires=["host", "helper"])
    return lambda **contract: findings_in(root, {}, "vllm", **contract)


@pytest.mark.parametrize(
    ("broken", "hurt", "unhurt"),
    [
        (f"{MODELS}/a.py", "model:Alias", "model:B"),
        (f"{MODELS}/vision.py", "model:A", "model:B"),
        ("helper", "model:A", "connector:A"),
        (f"{MODELS}/b.py", "model:NotInTheRegistry", "model:A"),
        (f"{CONNECTORS}/a.py", "connector:A", "connector:B"),
        (f"{BACKENDS}/backend_a_a.py", "structured-output:a-a", "structured-output:b"),
    ],
)
def test_the_contract_decides(tmp_path, broken, hurt, unhurt):
    check = checker(tmp_path, broken)
    assert "costs" in dict(sole_warning(check()).details)
    sole_warning(check(features=(unhurt,)))
    sole_error(check(features=(hurt,)))


def test_a_required_import_counts_with_what_it_loads_later(tmp_path):
    check = checker(tmp_path, f"{MODELS}/vision.py")
    sole_error(check(imports=("vllm.model_executor.models.a",)))


def test_what_all_models_share_stays_an_error(tmp_path):
    sole_error(checker(tmp_path, f"{MODELS}/interfaces.py")())


def test_a_files_faults_share_a_warning_and_stay_apart_as_errors(tmp_path):
    runner = "vllm_ascend.worker.v2.model_runner"
    files = {
        "vllm_ascend/__init__.py": f"def start():\n    import {runner}",
        "vllm_ascend/worker/v2/model_runner.py": "import host\nhost.a(one=1)\nhost.b(two=2)",
    }
    site = fake_python(tmp_path)
    install(site, "host", files={"host.py": "def a(): ...\ndef b(): ..."})
    install(site, "vllm-ascend", files=files, requires=["host"])
    warning = sole_warning(findings_in(tmp_path, {}, "vllm-ascend"))
    assert "'one'" in warning.message and "'two'" in dict(warning.details)["also"]
    required = findings_in(tmp_path, {}, "vllm-ascend", features=(f"model-runner:{runner}",))
    assert [finding.severity for finding in required] == ["error", "error"]
