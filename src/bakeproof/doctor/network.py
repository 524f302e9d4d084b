"""Connects to one endpoint, and tells apart the ways in which that fails."""

import errno
import os
import socket
import stat
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from bakeproof.core.text import nearest
from bakeproof.doctor.address import Address, Malformed, is_ip, parse_address
from bakeproof.doctor.deadline import Background, Deadline
from bakeproof.doctor.result import Result, Topic

Resolver = Callable[[str, int], list[tuple[Any, ...]]]


class EndpointError(Exception):
    def __init__(self, outcome: str, message: str, hint: str) -> None:
        super().__init__(message)
        self.outcome = outcome
        self.hint = hint


# Speaks the service's protocol on a new connection. Describes the peer, or raises EndpointError.
Greeting = Callable[[socket.socket, Address | None], str]


def accepts_connections(connection: socket.socket, address: Address | None) -> str:
    return "accepts connections"


def system_resolver(host: str, port: int) -> list[tuple[Any, ...]]:
    return list(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))


@dataclass(frozen=True)
class Network:
    """The only way in which the doctor contacts anything."""

    env: Mapping[str, str]
    deadline: Deadline
    resolver: Resolver = system_resolver

    def probe_tcp(
        self,
        check: str,
        source: str,
        text: str,
        greet: Greeting = accepts_connections,
        schemes: tuple[str, ...] | None = None,
    ) -> Result:
        """`schemes` lists those that the service's client takes; "" stands for none."""
        form = f"{schemes[0]}://HOST:PORT" if schemes and schemes[0] else "HOST:PORT"
        try:
            address = parse_address(text)
            if schemes and address.scheme not in schemes:
                reason = f"{address.scheme}:// is not taken" if address.scheme else "no scheme"
                raise Malformed(str(address), reason)
        except Malformed as error:
            topic = Topic(check, error.shown, source)
            return topic.error("malformed", f"malformed: {error}", f"write it as {form}")
        topic = Topic(check, str(address), source)
        return self._probe(topic, lambda: self._connect(address), greet, address)

    def probe_unix(
        self, check: str, source: str, path: str, greet: Greeting = accepts_connections
    ) -> Result:
        return self._probe(Topic(check, path, source), lambda: self._open(path), greet, None)

    def _probe(
        self,
        topic: Topic,
        connect: Callable[[], socket.socket],
        greet: Greeting,
        address: Address | None,
    ) -> Result:
        try:
            with connect() as connection:
                connection.settimeout(self.deadline.left())
                return topic.ok(f"fine: {greet(connection, address)}")
        except EndpointError as failure:
            return topic.error(failure.outcome, str(failure), failure.hint)
        except TimeoutError:
            message = f"timed out: connected, but no reply in {self.deadline.seconds:g} s"
            return topic.error("timed-out", message, "the service is stuck, or it is another one")
        except OSError as error:
            message = f"connected, then lost the connection: {error.strerror or error}"
            return topic.error("wrong-service", message, "check the port, and the service's log")

    def _connect(self, address: Address) -> socket.socket:
        entries = self._resolve(address)
        errors: list[OSError] = []
        for family, *_, target in entries:
            try:
                # A dead IPv6 route must not use up the time of a live IPv4 one.
                return _dial(family, target, self.deadline.left() / (len(entries) - len(errors)))
            except OSError as error:
                errors.append(error)
        if any(isinstance(error, ConnectionRefusedError) for error in errors):
            hint = "check the port, and that the service is up and not bound to 127.0.0.1 alone"
            raise EndpointError("refused", "refused: nothing listens on that port", hint)
        if any(isinstance(error, TimeoutError) for error in errors):
            message = f"timed out: no connection in {self.deadline.seconds:g} s"
            hint = "packets are being dropped: check the address, firewalls and NetworkPolicies"
            raise EndpointError("timed-out", message, hint)
        message = f"unreachable: {errors[0].strerror}"
        raise EndpointError(
            "unreachable", message, "check the address and this container's network"
        )

    def _resolve(self, address: Address) -> list[tuple[Any, ...]]:
        if is_ip(address.host):
            family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
            return [(family, socket.SOCK_STREAM, 0, "", (address.host, address.port))]
        lookup = Background(lambda: self.resolver(address.host, address.port))
        try:
            return lookup.result(self.deadline)
        except TimeoutError:
            reason = f"no answer in {self.deadline.seconds:g} s"
        except OSError as error:
            reason = error.strerror or str(error)
        message = f"DNS failure: {address.host} does not resolve ({reason})"
        raise EndpointError("dns-failure", message, _suggest_service(address, self.env))

    def _open(self, path: str) -> socket.socket:
        try:
            if stat.S_ISSOCK(os.stat(path).st_mode):
                return _dial(socket.AF_UNIX, path, self.deadline.left())
        except OSError as error:
            raise _unix_error(error) from None
        kind = "a folder" if os.path.isdir(path) else "a plain file"
        hint = "mount the folder that holds the socket, and not the socket itself"
        raise EndpointError("no-socket", f"no socket: this is {kind}", hint)


def _dial(family: int, target: Any, timeout: float) -> socket.socket:
    connection = socket.socket(family, socket.SOCK_STREAM)
    try:
        connection.settimeout(timeout)
        connection.connect(target)
    except OSError:
        connection.close()
        raise
    return connection


def _unix_error(error: OSError) -> EndpointError:
    if error.errno in (errno.ENOENT, errno.ENOTDIR):
        hint = "mount the folder that holds the socket, and run on the same node as the service"
        return EndpointError("no-socket", "no socket: the path does not exist", hint)
    if isinstance(error, PermissionError):
        hint = "this user needs write permission on the socket, and to enter its folders"
        return EndpointError("no-permission", f"no permission for UID {os.geteuid()}", hint)
    if isinstance(error, ConnectionRefusedError):
        hint = "the service has stopped; if it restarted, mount its folder and not the socket"
        return EndpointError("nobody-listening", "nobody listening: the socket is left over", hint)
    if isinstance(error, (TimeoutError, BlockingIOError)):
        return EndpointError(
            "timed-out", "timed out: it accepts no connections", "restart the service"
        )
    return EndpointError("unreachable", f"unreachable: {error.strerror or error}", "check the path")


def _suggest_service(address: Address, env: Mapping[str, str]) -> str:
    """Kubernetes sets NAME_SERVICE_HOST for each Service in the pod's namespace."""
    services = {
        name.removesuffix("_SERVICE_HOST").lower().replace("_", "-"): name.removesuffix("_HOST")
        for name in env
        if name.endswith("_SERVICE_HOST")
    }
    label, dot, _ = address.host.lower().partition(".")
    match = nearest(label, services)
    if match is None:
        return "check the name; a Service in another namespace is NAME.NAMESPACE"
    variable = f"{services[match]}_HOST"
    if match == label and not dot:
        return f"the Service exists ({variable}), so check the cluster's DNS and the dnsPolicy"
    port = env.get(f"{services[match]}_PORT", address.port)
    return f"did you mean {match}:{port}? That Service is in this namespace ({variable})"
