"""The server's flags and model, against the features in the image's report."""

import json
import os
import sys
from types import SimpleNamespace

import pytest

from bakeproof.doctor.examine import examine
from bakeproof.doctor.launch import read_launch
from bakeproof.pyenv.fingerprint import fingerprint
from support.dists import Venv
from support.doctor import diagnose, no_such_name, outcomes

FEATURES = {
    "connector:NixlConnector": "works",
    "connector:MultiConnector": "works",
    "connector:Skewed": "broken",
    "load-format:auto": "works",
    "load-format:tensorizer": "absent",
    "tool-parser:hermes": "works",
    "structured-output:outlines": "broken",
    "reasoning-parser": "not checked",
    "model:LlamaForCausalLM": "works",
    "model:OvisForCausalLM": "broken",
    "ray": "absent",
}
FINE, SKIPPED = ("ok", "fine"), ("skipped", "not-checked")


@pytest.fixture
def venv(tmp_path):
    venv = Venv(tmp_path / "venv")
    files = {"__init__.py": "", "modeling_auto.py": '("new", "NewForCausalLM")'}
    venv.install("transformers", files={f"transformers/models/auto/{n}": files[n] for n in files})
    return venv


@pytest.fixture
def doctor(tmp_path, venv):
    rows = [{"name": name, "status": status, "reason": "why"} for name, status in FEATURES.items()]
    report = tmp_path / "report.json"
    report.write_text(json.dumps({"features": rows, "fingerprint": fingerprint(venv.discover())}))

    def run(flags, check="feature", **files):
        model = tmp_path / "model"
        model.mkdir(exist_ok=True)
        for name, settings in files.items():
            (model / f"{name}.json").write_text(json.dumps(settings))
        launch = read_launch([f"vllm serve {model} --port 0 {flags}"], venv.env)
        return [r for r in examine(launch, 20, no_such_name, str(report)) if r.check == check]

    return run


def kv(name, **settings):
    return f"--kv-transfer-config '{json.dumps({'kv_connector': name, **settings})}'"


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (kv("Skewed"), [("error", "broken")]),
        (kv("Mine", kv_connector_module_path="mine"), [SKIPPED]),
        (
            kv("MultiConnector", kv_connector_extra_config={"connectors": [{"kv_connector": "X"}]}),
            [FINE, ("error", "unknown")],
        ),
        ("--load-format AUTO --tool-call-parser hermes", [FINE, FINE]),
        ("--load-format tensorizer", [("error", "absent")]),
        ("--tool-call-parser mine --tool-parser-plugin mine.py", [SKIPPED]),
        ("--reasoning-parser any", [SKIPPED]),
        ("--structured-outputs-config.backend outlines", [("error", "broken")]),
        ("--distributed-executor-backend ray", [("error", "absent")]),
    ],
)
def test_flags(doctor, flags, expected):
    assert outcomes(doctor(flags)) == expected


def test_a_misspelt_name_is_only_a_warning_once_packages_have_changed(doctor, venv):
    [line] = doctor(kv("NIXLConnector"))
    assert (line.status.value, line.hint) == ("error", "did you mean NixlConnector?")
    venv.install("a-plugin")
    assert outcomes(doctor(kv("NIXLConnector"))) == [("warning", "unknown")]


@pytest.mark.parametrize(
    ("architecture", "more", "flags", "expected"),
    [
        ("LlamaForCausalLM", {}, "", FINE),
        ("OvisForCausalLM", {}, "", ("error", "broken")),
        ("FutureForCausalLM", {}, "", ("error", "unknown")),
        ("FutureForCausalLM", {"auto_map": {"AutoModel": "m.M"}}, "", ("warning", "fallback")),
        ("FutureForCausalLM", {}, """--hf-overrides '{"architectures": ["A"]}'""", SKIPPED),
        ("NewForCausalLM", {}, "", ("warning", "fallback")),
        ("NewForCausalLM", {}, "--model-impl vllm", ("error", "unknown")),
        ("LlamaForSequenceClassification", {}, "", SKIPPED),
    ],
)
def test_architectures(doctor, architecture, more, flags, expected):
    assert outcomes(doctor(flags, config={"architectures": [architecture], **more})) == [expected]


@pytest.mark.parametrize(
    ("flags", "tokenizer", "expected"),
    [
        ("", {}, [("warning", "missing")]),
        ("", {"chat_template": "{{ messages }}"}, [FINE]),
        ("--runner pooling", {}, []),
        ("--chat-template '{{ messages }}'", {}, [FINE]),
        (f"--chat-template {__file__}", {}, [FINE]),
        ("--chat-template /no/such.jinja", {}, [("error", "missing")]),
    ],
)
def test_chat_templates(doctor, flags, tokenizer, expected):
    config = {"architectures": ["LlamaForCausalLM"]}
    lines = doctor(flags, "chat-template", config=config, tokenizer_config=tokenizer)
    assert outcomes(lines) == expected


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells of noexec")
def test_a_compile_cache_on_a_noexec_mount(tmp_path, monkeypatch):
    real = os.statvfs

    def statvfs(path):
        return SimpleNamespace(f_flag=os.ST_NOEXEC) if path == str(tmp_path) else real(path)

    monkeypatch.setattr(os, "statvfs", statvfs)
    env = {"HOME": str(tmp_path)}
    assert outcomes(diagnose("cache", ["vllm serve m"], env)) == [("error", "noexec"), FINE, FINE]
    eager = diagnose("cache", ["vllm serve m --enforce-eager"], env)
    assert outcomes(eager)[0] == ("warning", "noexec")
