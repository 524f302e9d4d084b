"""Waivers, inheritance and folding."""

import datetime

import pytest

from bakeproof.check.finding import Severity
from bakeproof.check.policy import baseline, waivers
from bakeproof.check.policy.merging import Failure, fold
from bakeproof.contract.model import Waiver
from bakeproof.core.errors import BakeproofError
from support.dists import fake_python, install
from support.gate import finding, subject

ERROR, WARNING, WAIVED = Severity
FAILED_IMPORT = finding("import", "import app fails", "app")


@pytest.mark.parametrize(
    ("check", "match", "severity"),
    [
        ("package", "/site/*", WAIVED),
        ("package", "ray[default] requires*", WAIVED),
        ("package", "requires", ERROR),
        ("library", "*", ERROR),
    ],
)
def test_a_waiver_matches_its_check_and_a_whole_path_or_message(check, match, severity):
    found = finding("package", "ray[default] requires aiohttp", "/site/ray")
    (result,) = waivers.waive([found], [Waiver(check, match, "why")])
    assert result.severity is severity
    assert (("waived", "why") in result.details) == (severity is WAIVED)


def test_unused_and_overdue_waivers_are_warnings():
    today = datetime.date.today()
    notes = waivers.review(
        [
            Waiver("library", "libx*", "in use", today),
            Waiver("library", "lib?.so.1*", "overdue", today - datetime.timedelta(1)),
            Waiver("library", "liby*", "unused"),
            Waiver("import", "app", "its check did not run"),
        ],
        [finding()],
        not_run=["import"],
    )
    assert [(note.severity, note.path) for note in notes] == [
        (WARNING, "lib?.so.1*"),
        (WARNING, "liby*"),
    ]
    assert "due for review" in notes[0].message
    assert "matches nothing" in notes[1].message


def test_a_failure_is_folded_into_its_cause_and_makes_it_an_error():
    cause = finding(severity=WARNING, symptoms=("libx.so.1",))
    (result,) = fold([cause], [Failure(FAILED_IMPORT, "ImportError: libx.so.1: cannot open")])
    assert (result.check, result.severity) == ("library", ERROR)
    assert ("so", "import app fails") in result.details


@pytest.mark.parametrize(
    ("severity", "evidence"), [(ERROR, "libx.so.12: cannot open"), (WAIVED, "libx.so.1: no")]
)
def test_a_failure_stands_alone_if_its_cause_is_another_or_is_waived(severity, evidence):
    cause = finding(severity=severity, symptoms=("libx.so.1",))
    assert fold([cause], [Failure(FAILED_IMPORT, evidence)]) == [cause, FAILED_IMPORT]


def test_only_what_the_base_had_and_nothing_required_is_inherited(tmp_path):
    old = finding("package", "a requires b")
    blocks_import = finding(chain=("app.engine", "/app/x.so"))
    blocks_file = finding(path="/lib/needed.so")
    new = finding("package", "a requires c")
    saved = baseline.dump_baseline(baseline.baseline_of([old, blocks_import, blocks_file]))
    image = subject(tmp_path, '[require]\nimports = ["app.engine"]\nfiles = ["/lib/needed.so"]')
    result = baseline.inherit(
        [old, blocks_import, blocks_file, new], baseline.parse_baseline(saved.encode(), "b"), image
    )
    assert [one.severity for one in result] == [WARNING, ERROR, ERROR, ERROR]


def test_the_base_is_not_asked_for_what_the_overlay_adds(tmp_path):
    install(fake_python(tmp_path), "ray")
    text = '[require]\ndistributions = ["ray[default]==2.54", "vllm-router"]'
    image = subject(tmp_path, text, env={})
    assert list(map(str, baseline.contract_for_base(image).distributions)) == ["ray"]


@pytest.mark.parametrize(
    "data", [b"", b"[]", b'{"schema": 2}', b'{"schema": 1}', b"[" * 10**5], ids=len
)
def test_a_damaged_baseline_is_refused(data):
    with pytest.raises(BakeproofError, match=r"old\.json is not a baseline"):
        baseline.parse_baseline(data, "old.json")
