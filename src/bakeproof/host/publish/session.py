"""HTTP to one repository of a registry: the scheme, the login challenge, and what failures mean."""

import http.client
import ipaddress
import json
import re
import ssl
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Mapping
from dataclasses import dataclass
from email.message import Message
from pathlib import Path

from bakeproof.core.errors import BakeproofError
from bakeproof.host.publish.destination import DOCKER_HUB, Destination
from bakeproof.host.publish.login import TOKEN_USER, Login

_TIMEOUT_SECONDS = 120
_CERTIFICATE_FOLDERS = ("/etc/docker/certs.d", "~/.docker/certs.d")
RUN_AGAIN = "run the same command again once it answers; what was uploaded is kept"


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Message
    body: bytes


def is_loopback(host: str) -> bool:
    name = urllib.parse.urlsplit(f"//{host}").hostname or ""
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name == "localhost"


class Session:
    def __init__(self, destination: Destination, login: Login | None, insecure: bool) -> None:
        """`insecure` allows what Docker allows such a registry: any certificate, or plain HTTP."""
        self._destination = destination
        self._host = destination.host
        self._login = login
        self._authorization: str | None = None
        self._may_drop_tls = insecure or is_loopback(self._host)
        address = "registry-1.docker.io" if self._host == DOCKER_HUB else self._host
        self._origin = f"https://{address}"
        self._opener = urllib.request.build_opener(
            urllib.request.HTTPSHandler(context=self._tls_context()),
            urllib.request.ProxyHandler({} if is_loopback(self._host) else None),
        )
        self._greeted = False

    def request(
        self,
        method: str,
        location: str,
        body: bytes | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Reply:
        """`location` is relative to the repository, or one that the registry handed out.

        Returns a success or a 404, and raises on anything else.
        """
        self._greet()
        url = urllib.parse.urljoin(f"{self._origin}/v2/{self._destination.path}/", location)
        ours = url.startswith(f"{self._origin}/")
        reply = self._send(method, url, body, headers, self._authorization if ours else None)
        if reply.status == 401 and ours:
            # Also renews a token that expired during a long push.
            self._authorization = self._answer(reply.headers.get("WWW-Authenticate", ""))
            reply = self._send(method, url, body, headers, self._authorization)
        if reply.status in (401, 403):
            raise self._refusal(reply)
        if reply.status >= 300 and reply.status != 404:
            raise BakeproofError(
                f"{self._host} answered {method} {urllib.parse.urlsplit(url).path} with "
                f"{reply.status}: {self._explanation(reply)}",
                fix=RUN_AGAIN if reply.status >= 500 or reply.status == 429 else None,
            )
        return reply

    def _greet(self) -> None:
        if self._greeted:
            return
        try:
            reply = self._send("GET", f"{self._origin}/v2/")
        except BakeproofError:
            if not self._may_drop_tls:
                raise
            self._origin = self._origin.replace("https://", "http://")
            reply = self._send("GET", f"{self._origin}/v2/")
        if reply.status == 404:
            raise BakeproofError(f"{self._host} answers, but it is not an image registry")
        self._greeted = True

    def _tls_context(self) -> ssl.SSLContext:
        context = ssl.create_default_context()
        if self._may_drop_tls:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        for parent in _CERTIFICATE_FOLDERS:
            folder = Path(parent).expanduser() / self._host
            for authority in sorted(folder.glob("*.crt")):
                context.load_verify_locations(authority)
            for certificate in sorted(folder.glob("*.cert"))[:1]:
                context.load_cert_chain(certificate, certificate.with_suffix(".key"))
        return context

    def _send(
        self,
        method: str,
        url: str,
        body: bytes | None = None,
        headers: Mapping[str, str] | None = None,
        authorization: str | None = None,
    ) -> Reply:
        request = urllib.request.Request(url, body, dict(headers or {}), method=method)
        if authorization:
            # Blobs redirect to object stores, which must not see the login.
            request.add_unredirected_header("Authorization", authorization)
        try:
            try:
                response = self._opener.open(request, timeout=_TIMEOUT_SECONDS)
            except urllib.error.HTTPError as failure:
                response = failure
            with response:
                return Reply(response.getcode(), response.headers, response.read())
        except (OSError, http.client.HTTPException) as error:
            reason = getattr(error, "reason", None) or error
            untrusted = isinstance(reason, ssl.SSLCertVerificationError)
            raise BakeproofError(
                f"can't reach {urllib.parse.urlsplit(url).netloc}: {reason}",
                fix=f"put its authority's certificate in {_CERTIFICATE_FOLDERS[0]}/{self._host}/"
                if untrusted
                else RUN_AGAIN,
            ) from None

    def _answer(self, challenge: str) -> str | None:
        scheme, _, rest = challenge.partition(" ")
        if scheme.lower() != "bearer":
            return f"Basic {self._login.basic}" if self._login else None
        fields = dict(re.findall(r'(\w+)="([^"]*)"', rest))
        realm = fields.get("realm", "")
        if not realm.startswith(("https://", "http://") if self._may_drop_tls else "https://"):
            raise BakeproofError(f"{self._host} asks for the login to be sent without TLS")
        reply = self._request_token(realm, fields.get("service", ""))
        if reply.status in (400, 401, 403):
            raise self._refusal(Reply(401, reply.headers, reply.body))
        try:
            answer = json.loads(reply.body)
            return f"Bearer {answer.get('token') or answer['access_token']}"
        except (ValueError, KeyError, AttributeError):
            raise BakeproofError(
                f"the token service of {self._host} answered {reply.status} with no token",
                fix=RUN_AGAIN,
            ) from None

    def _request_token(self, realm: str, service: str) -> Reply:
        query = {"service": service, "scope": f"repository:{self._destination.path}:pull,push"}
        if self._login and self._login.user == TOKEN_USER:
            grant = {"grant_type": "refresh_token", "refresh_token": self._login.secret}
            form = urllib.parse.urlencode({**query, **grant, "client_id": "bakeproof"})
            return self._send("POST", realm, form.encode())
        url = f"{realm}{'&' if '?' in realm else '?'}{urllib.parse.urlencode(query)}"
        basic = f"Basic {self._login.basic}" if self._login else None
        return self._send("GET", url, authorization=basic)

    def _refusal(self, reply: Reply) -> BakeproofError:
        how = f"run `docker login {self._host}`, or pass --username and --password-stdin"
        if self._login is None:
            return BakeproofError(f"{self._host} needs a login, and none is stored", fix=how)
        # A token is issued only for a right password, so refusing one is a matter of rights.
        challenge = reply.headers.get("WWW-Authenticate", "")
        has_token = (self._authorization or "").startswith("Bearer") and "Bearer" in challenge
        if reply.status == 403 or has_token:
            return BakeproofError(
                f"{self._login.user} may not push to {self._destination.repository}: "
                + self._explanation(reply),
                fix="check the repository's name, and that this login may write to it",
            )
        return BakeproofError(
            f"wrong password or token for user {self._login.user} at {self._host}", fix=how
        )

    def _explanation(self, reply: Reply) -> str:
        try:
            text = "; ".join(error["message"] for error in json.loads(reply.body)["errors"])
        except (ValueError, KeyError, TypeError):
            text = http.client.responses.get(reply.status, "no reason given")
        secrets = (self._login.secret, self._login.basic) if self._login else ()
        for secret in filter(None, secrets):
            text = text.replace(secret, "***")
        return text
