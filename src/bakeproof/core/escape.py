"""Makes other people's text safe to print. Apart from `text`, since install steps depend on it."""

import os
import re
from urllib.parse import quote, unquote

_HIDDEN = "***"
_URL = re.compile(r"(\bgit\+\w+)?://(\S+)")
# A password may hold a raw slash. `host:port/path@revision` and `image:tag@digest` hold none.
_LOGIN = re.compile(r"^(?!git@)(?:[^/:\[]*:(?!\d+/).*|[^/]+)(?=@(?!sha256:))")
_LOGIN_THEN_REVISION = re.compile(r"([^/]+@[^/@]+/.*)(@[^@]*)")
_QUERY_VALUE = re.compile(r"([?&][\w.-]+=)[^&#`'\")]+")
_PASSWORD_IN_VARIABLE = re.compile(r"[\w+.-]+://[^/:]*:(?!\d+/)(.+)@(?!sha256:)")
# Hiding every "1" or "true" would ruin the message, and give such a secret away.
_SHORTEST_SECRET = 6
_secrets: set[str] = set()


def printable(text: str) -> str:
    """Escape control characters, so that a file name can't move the cursor or forge a line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def keep_secret(secret: str) -> None:
    """From now on `redacted` hides this text wherever it stands."""
    _secrets.add(secret)


def redacted(text: str) -> str:
    """Hide the logins and query values of URLs, and the passwords that this process was given."""
    given = filter(None, map(_PASSWORD_IN_VARIABLE.match, os.environ.values()))
    secrets = {*_secrets, *(match[1] for match in given)}
    spellings = {form for s in secrets for form in (s, unquote(s), quote(s, safe=""))}
    for spelling in sorted(spellings, key=len, reverse=True):
        if len(spelling) >= _SHORTEST_SECRET:
            text = text.replace(spelling, _HIDDEN)
    return _URL.sub(_redacted_url, text)


def _redacted_url(url: re.Match[str]) -> str:
    git, rest, revision = url[1] or "", url[2], ""
    if git and (parts := _LOGIN_THEN_REVISION.fullmatch(rest)):
        rest, revision = parts.groups()
    rest = _LOGIN.sub(_HIDDEN, rest) + revision
    return f"{git}://" + _QUERY_VALUE.sub(rf"\1{_HIDDEN}", rest)
