"""No login is printed, and what only looks like one stays readable."""

import logging

import pytest

from bakeproof.core.errors import BakeproofError, exit_status_of
from bakeproof.core.escape import keep_secret, redacted
from bakeproof.core.trace import start_trace


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("see http://bob:pw@host:1/simple now", "see http://***@host:1/simple now"),
        ("http://bob:made/up@host/simple", "http://***@host/simple"),
        ("http://bob@corp.example:p/w@x@host/", "http://***@host/"),
        ("https://token@host/a", "https://***@host/a"),
        ("git+https://bob:pw@host/a.git@v1", "git+https://***@host/a.git@v1"),
        ("git+https://bob:p/w@host/a.git@v1", "git+https://***@v1"),
        ("(https://host/a.whl?sig=abc&se=1)", "(https://host/a.whl?sig=***&se=***)"),
    ],
)
def test_a_login_is_hidden(text, shown):
    assert redacted(text) == shown


@pytest.mark.parametrize(
    "text",
    [
        "git+http://host:80/a@v1",
        "git+ssh://git@host:22/a@v1",
        "docker-image://debian:13-slim@sha256:ab",
        "http://[::1]:80/a@v1",
        "https://host/feed@Release/simple",
        "mine @ https://host/a.whl#sha256=ab",
    ],
)
def test_what_holds_no_login_is_kept(text):
    assert redacted(text) == text


def test_a_known_password_is_hidden_outside_a_url_and_in_any_spelling(monkeypatch):
    monkeypatch.setenv("ANY_NAME", "http://bob:two words%21@host/simple")
    keep_secret("made/up-token")
    assert redacted("two words! made%2Fup-token") == "*** ***"


@pytest.mark.parametrize("kind", [BakeproofError, OSError])
def test_errors_and_traces_are_redacted(kind, capsys, monkeypatch):
    monkeypatch.setattr(logging.getLogger("bakeproof"), "handlers", [])
    monkeypatch.setattr(logging.getLogger("bakeproof"), "level", logging.NOTSET)

    def job():
        start_trace()
        logging.getLogger("bakeproof.job").debug("asking %s", "http://bob:pw@host/")
        raise kind("no http://bob:pw@host/")

    assert exit_status_of(job) == 2
    assert capsys.readouterr().err.count("http://***@host/") == 2
