"""Runs crane, which does all the talking to a registry, and says what its failures mean."""

import ipaddress
import os
import re
import shutil
import ssl
import subprocess
import tempfile
import urllib.error
import urllib.parse
from dataclasses import dataclass, replace
from pathlib import Path

from bakeproof.core.errors import BakeproofError
from bakeproof.core.escape import redacted
from bakeproof.host.publish.destination import Destination
from bakeproof.host.publish.login import Login, lend_login
from bakeproof.host.publish.relay import REFERRAL, REGISTRY_ALIAS, Relay, is_private_address
from bakeproof.host.tools import programs

CERTIFICATE_FOLDERS = ("/etc/docker/certs.d", "~/.docker/certs.d")
RUN_AGAIN = "run the same command again once it answers; what was uploaded is kept"
TIMEOUT_SECONDS = 600
# crane exits 1 whatever went wrong, and registries word their errors as they like. Its log has
# the status of each reply.
_LOGGED_REPLY = re.compile(r"^[\d/]+ [\d:]+ <-- (\d{3}) (\S+)", re.MULTILINE)


@dataclass(frozen=True)
class _Reply:
    status: int
    url: urllib.parse.SplitResult


@dataclass(frozen=True)
class _Outcome:
    # None if it failed.
    output: bytes | None
    replies: list[_Reply]
    reason: str
    # It was sent on to a private IP address, and did not go.
    refused_address: bool


def is_loopback(host: str) -> bool:
    name = urllib.parse.urlsplit(f"//{host}").hostname or ""
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name == "localhost"


class Crane:
    def __init__(self, destination: Destination, login: Login | None, insecure: bool) -> None:
        """`insecure` allows what Docker allows such a registry: any certificate, or plain HTTP."""
        self._destination = destination
        self._host = destination.host
        self._login = login
        self._insecure = insecure or is_loopback(self._host)
        self._has_tls = False
        self._needs_relay = bool(self._docker_certificates("*.cert"))

    def run(self, *args: str, timeout: float | None = TIMEOUT_SECONDS) -> bytes | None:
        """What `crane ARGS` prints, or None if the registry has no such thing."""
        if not self._needs_relay:
            if not self._insecure and not self._has_tls:
                self._require_tls()
            outcome = self._call(args, self._login, timeout)
            self._needs_relay = outcome.output is None and outcome.refused_address
        if self._needs_relay:
            outcome = self._call_through_relay(args, timeout)
        if outcome.output is not None:
            return outcome.output
        last = outcome.replies[-1] if outcome.replies else None
        if last and last.status == 404 and self._is_about_the_repository(last):
            return None
        raise self._failure(outcome)

    def _require_tls(self) -> None:
        """Unasked, crane falls back to plain HTTP on private addresses. Look with no login."""
        outcome = self._call(("digest", str(self._destination)), None, TIMEOUT_SECONDS)
        if not outcome.replies:
            raise self._failure(outcome)
        if any(reply.url.scheme != "https" for reply in outcome.replies):
            raise BakeproofError(
                f"{self._host} answers only without TLS, or with a certificate that isn't trusted",
                fix=f"{self._how_to_trust()}, or pass --insecure",
            )
        self._has_tls = True

    def _call_through_relay(self, args: tuple[str, ...], timeout: float | None) -> _Outcome:
        relay = Relay(self._host, self._tls_context(), self._insecure, not is_loopback(self._host))
        aliased = tuple(re.sub(f"^{re.escape(self._host)}/", f"{REGISTRY_ALIAS}/", a) for a in args)
        with relay.serving() as proxy:
            outcome = self._call(aliased, self._login, timeout, proxy)
        if outcome.output is not None:
            return outcome
        if outcome.refused_address:
            raise BakeproofError(
                f"{self._host} sends its clients to a link-local address, which is refused",
                fix="give its storage and its token service other addresses",
            )
        if relay.failure and outcome.replies and outcome.replies[-1].status == 502:
            origin, error = relay.failure
            if isinstance(error, BakeproofError):
                raise error
            reason = error.reason if isinstance(error, urllib.error.URLError) else error
            untrusted = isinstance(reason, ssl.SSLCertVerificationError)
            raise BakeproofError(
                f"can't reach {urllib.parse.urlsplit(origin).netloc}: {reason}",
                fix=self._how_to_trust() if untrusted else RUN_AGAIN,
            )
        return replace(outcome, reason=relay.with_real_names(outcome.reason))

    def _call(
        self,
        args: tuple[str, ...],
        login: Login | None,
        timeout: float | None,
        proxy: dict[str, str] | None = None,
    ) -> _Outcome:
        # The way to the relay is plain HTTP on loopback. From there, the relay sees to TLS.
        host, insecure = (REGISTRY_ALIAS, True) if proxy else (self._host, self._insecure)
        command = [str(programs.ensure("crane")), "--verbose", f"--insecure={insecure}"]
        with tempfile.TemporaryDirectory(prefix="bakeproof-crane-") as scratch:
            env = {**os.environ, **lend_login(Path(scratch), os.environ, host, login)}
            env.update(proxy or {})
            env["SSL_CERT_DIR"] = self._trusted_folders(Path(scratch, "authorities"))
            try:
                result = subprocess.run(
                    [*command, *args],
                    env=env,
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    timeout=timeout,
                )
            except subprocess.TimeoutExpired:
                raise BakeproofError(
                    f"{self._host} did not answer in {timeout} s", fix=RUN_AGAIN
                ) from None
        log = result.stderr.decode(errors="replace")
        replies = [
            _Reply(int(status), urllib.parse.urlsplit(url))
            for status, url in _LOGGED_REPLY.findall(log)
        ]
        # The rest of the log holds whole requests, and is never shown.
        error = "".join(re.findall(r"^Error: (.*)", log, re.MULTILINE)[-1:])
        referred = {origin for _, origin in REFERRAL.findall(log)}
        visited = {f"{reply.url.scheme}://{reply.url.netloc}" for reply in replies}
        return _Outcome(
            None if result.returncode else result.stdout,
            replies,
            redacted(error) or f"crane ended with status {result.returncode}",
            any(map(is_private_address, referred - visited)),
        )

    def _docker_certificates(self, pattern: str) -> list[Path]:
        folders = (Path(parent).expanduser() / self._host for parent in CERTIFICATE_FOLDERS)
        return [file for folder in folders for file in sorted(folder.glob(pattern))]

    def _trusted_folders(self, copies: Path) -> str:
        """Copied, since the colon in HOST:PORT would split the list of folders."""
        copies.mkdir()
        for number, authority in enumerate(self._docker_certificates("*.crt")):
            shutil.copyfile(authority, copies / f"{number}.crt")
        return f"{copies}:{os.environ.get('SSL_CERT_DIR') or '/etc/ssl/certs'}"

    def _tls_context(self) -> ssl.SSLContext:
        context = ssl.create_default_context()
        # Python 3.13 sets this, and so refuses authorities that Docker and crane accept.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if self._insecure:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        for authority in self._docker_certificates("*.crt"):
            try:
                context.load_verify_locations(authority)
            except OSError as error:
                raise BakeproofError(f"can't use {authority}: {error}") from None
        for certificate in self._docker_certificates("*.cert")[:1]:
            key = certificate.with_suffix(".key")
            try:
                context.load_cert_chain(certificate, key, password="")
            except OSError as error:
                raise BakeproofError(
                    f"can't use {certificate} with {key.name}: {error}",
                    fix="both must be PEM files that you may read, and the key has no passphrase",
                ) from None
        return context

    def _how_to_trust(self) -> str:
        return f"put its authority's certificate in {CERTIFICATE_FOLDERS[0]}/{self._host}/"

    def _is_about_the_repository(self, reply: _Reply) -> bool:
        """As opposed to the first greeting, or the token service."""
        return f"/{self._destination.path}/" in reply.url.path

    def _failure(self, outcome: _Outcome) -> BakeproofError:
        if not outcome.replies:
            return self._unreachable(outcome.reason)
        last = outcome.replies[-1]
        if last.status == 404 and last.url.path == "/v2/":
            return BakeproofError(f"{self._host} answers, but it is not an image registry")
        # OAuth answers a refresh token that has expired with 400.
        challenged = any(reply.status == 401 for reply in outcome.replies)
        bad_grant = challenged and last.status == 400 and not self._is_about_the_repository(last)
        if last.status in (401, 403) or bad_grant:
            return self._refusal(outcome)
        lasting = 400 <= last.status < 500 and last.status != 429
        return BakeproofError(
            f"the request to {self._host} failed: {outcome.reason}",
            fix=None if lasting else RUN_AGAIN,
        )

    def _unreachable(self, reason: str) -> BakeproofError:
        fix = self._how_to_trust() if "x509:" in reason else RUN_AGAIN
        return BakeproofError(f"can't reach {self._host}: {reason}", fix=fix)

    def _refusal(self, outcome: _Outcome) -> BakeproofError:
        how = f"run `docker login {self._host}`, or pass --username and --password-stdin"
        if self._login is None:
            return BakeproofError(f"{self._host} needs a login, and none is stored", fix=how)
        # A token is issued only for a right password, so refusing one is a matter of rights.
        accepted = any(one.status == 200 and one.url.path != "/v2/" for one in outcome.replies)
        last = outcome.replies[-1]
        if accepted or (last.status == 403 and self._is_about_the_repository(last)):
            return BakeproofError(
                f"{self._login.user} may not push to {self._destination.repository}: "
                + outcome.reason,
                fix="check the repository's name, and that this login may write to it",
            )
        return BakeproofError(
            f"wrong password or token for user {self._login.user} at {self._host}", fix=how
        )
