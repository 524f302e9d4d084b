"""What the gate makes of a dry run's outcome."""

import sys
from dataclasses import replace

import pytest

from bakeproof.check import context
from bakeproof.check.gate import Options, run_gate
from bakeproof.check.probes import probe as probes
from bakeproof.core.errors import BakeproofError
from bakeproof.dryrun.outcome import Cause, Kind, Outcome
from support.dists import fake_python, install
from support.gate import subject

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="probes need Linux")
ANSWERED = Outcome("h100", is_pretended=True, answered=True, replies=("plain",))
DEVICES = '[require]\ndevices = ["H100", "a100"]\n'


def failed(kind=Kind.EXCEPTION, device="h100"):
    cause = Cause(kind, "plain", "KeyError: 1", "KeyError")
    return Outcome(device, is_pretended=True, cause=cause)


class IdleRunner:
    can_switch_user, caveats = True, ()

    def place_standins(self, folder):
        return folder

    def run(self, probe, *_):
        return probes.Outcome(1, f"{probe.label} really ran")

    def close(self):
        pass


@pytest.fixture
def gate(tmp_path, monkeypatch):
    site = fake_python(tmp_path)
    install(site, "vllm", "1.0", {"vllm/__init__.py": "", "vllm/a.py": "", "vllm/b.py": ""})

    def run(outcome, contract=DEVICES, origin="given", **options):
        def start(subject, runner, account, request, *_):
            run.requests.append((request, account))
            return outcome

        monkeypatch.setattr(context, "start_dry_run", start)
        image = subject(tmp_path, contract, env={"PATH": "/usr/bin:/usr/local/bin"})
        report = run_gate(image, origin, Options(**options), "it", True, lambda _: IdleRunner())
        return replace(report, findings=tuple(f for f in report.findings if f.check != "device"))

    run.requests = []
    return run


def test_the_first_device_gets_the_run_as_an_arbitrary_user(gate):
    report = gate(ANSWERED, DEVICES + "any_user = true")
    ((request, account),) = gate.requests
    assert (request.device, request.build_kernels) == ("h100", False)
    assert account.uid != 0
    assert "dry run on a pretended h100: the plain request" in report.passed


def test_a_fault_is_an_error_unless_the_contract_says_warn(gate):
    (error,) = gate(failed()).errors
    assert (error.check, error.code) == ("dry-run", "serve-request-failed")
    report = gate(failed(), 'dry_run = "warn"\n' + DEVICES)
    assert ([one.code for one in report.warnings], report.errors) == ([error.code], ())


def test_it_takes_the_place_of_only_those_probes_that_it_covered(gate):
    contract = DEVICES + 'imports = ["vllm.a", "vllm.b"]'
    report = gate(replace(ANSWERED, imported=("vllm.a",)), contract)
    assert "import vllm.a, by the dry run" in report.passed
    assert [one.path for one in report.errors] == ["vllm.b"]
    unanswered = Outcome("h100", imported=("vllm.a",))
    assert [one.path for one in gate(unanswered, contract).errors] == ["vllm.a", "vllm.b"]


def test_what_it_could_not_tell_is_in_the_report(gate):
    report = gate(Outcome("h100", not_checked=("start: the stand-ins lack cuNew",)))
    assert "dry run: start: the stand-ins lack cuNew" in report.not_checked
    assert report.errors == ()


@pytest.mark.parametrize(
    ("options", "reason"),
    [({"static": True}, "--static runs nothing"), ({"contract": "[require]"}, "names no device")],
)
def test_no_run_has_its_reason(gate, options, reason):
    report = gate(ANSWERED, **options)
    assert gate.requests == []
    assert any(line.startswith("dry run: ") and reason in line for line in report.not_checked)


def test_offline_fails_for_each_host_that_was_asked_for(gate):
    asked = replace(ANSWERED, contacted=("stats.invalid",))
    assert gate(asked).errors == ()
    (error,) = gate(asked, DEVICES + "offline = true").errors
    assert (error.code, error.path) == ("serve-contacted-host", "stats.invalid")
    with pytest.raises(BakeproofError, match="names no device"):
        gate(asked, "[require]\noffline = true")


def test_a_guessed_device_is_no_promise(gate):
    assert gate(failed(), "", "inferred").errors != ()
    report = gate(failed(Kind.NO_KERNEL), "", "inferred")
    assert report.errors == ()
    assert any("[require] devices" in line for line in report.not_checked)
    report = gate(failed(device="910b"), "", "inferred")
    assert ([one.check for one in report.warnings], report.errors) == (["dry-run"], ())
