"""The ports that the server will bind."""

import errno
import logging
import os
import socket
from collections.abc import Iterator
from dataclasses import dataclass

from bakeproof.doctor.address import Address, is_port
from bakeproof.doctor.launch import Launch, Program
from bakeproof.doctor.result import Result, Topic

log = logging.getLogger(__name__)

_EVERY_ADDRESS = "0.0.0.0"


@dataclass(frozen=True)
class _Listener:
    source: str
    host: str
    port: str


def check_ports(launch: Launch) -> list[Result]:
    results = []
    taken: dict[str, _Listener] = {}
    for listener in _listeners(launch):
        if listener.source in launch.unknown:
            continue  # The line on the flags says so.
        if listener.port == "0":
            log.debug("%s is skipped: with 0, the system chooses a free port", listener.source)
            continue
        other = taken.setdefault(listener.port, listener)
        hosts = {other.host, listener.host}
        if other is not listener and (len(hosts) == 1 or _EVERY_ADDRESS in hosts):
            topic = Topic("port", listener.port, listener.source)
            results.append(topic.error("in-use", f"{other.source} is the same", "change one"))
        else:
            results.append(_try_to_bind(listener, launch))
    return results


def _listeners(launch: Launch) -> Iterator[_Listener]:
    if launch.program is Program.ROUTER:
        yield _Listener(
            "--port", launch.flag("--host", "127.0.0.1"), launch.flag("--port", "30000")
        )
        host = launch.flag("--prometheus-host", "127.0.0.1")
        yield _Listener("--prometheus-port", host, launch.flag("--prometheus-port", "29000"))
        return
    if launch.program and not {"--uds", "--headless"} & launch.flags.keys():
        host = launch.flag("--host") or _EVERY_ADDRESS
        yield _Listener("--port", host, launch.flag("--port", "8000"))
    # vLLM moves on from a VLLM_PORT that is taken, so only a malformed one stops it.
    if (port := launch.variable("VLLM_PORT")) and not is_port(port):
        yield _Listener("VLLM_PORT", _EVERY_ADDRESS, port)
    for connector in launch.connectors:
        produces = connector.settings.get("kv_role") != "kv_consumer"
        if connector.name.startswith("Nixl"):
            host = launch.env.get("VLLM_NIXL_SIDE_CHANNEL_HOST", "localhost")
            variable = "VLLM_NIXL_SIDE_CHANNEL_PORT"
            yield _Listener(variable, host, launch.env.get(variable, "5600"))
        elif connector.name == "MooncakeConnector" and produces:
            variable = "VLLM_MOONCAKE_BOOTSTRAP_PORT"
            yield _Listener(variable, _EVERY_ADDRESS, launch.env.get(variable, "8998"))
        elif connector.name == "MooncakeConnectorV1" and produces:
            first = str(connector.settings.get("kv_port", 14579))
            for rank in range(launch.local_workers if is_port(first) else 1):
                yield _Listener(
                    "kv_port", _EVERY_ADDRESS, str(int(first) + rank) if rank else first
                )


def _try_to_bind(listener: _Listener, launch: Launch) -> Result:
    if not is_port(listener.port):
        hint = "give a number from 1 to 65535"
        if listener.port.startswith("tcp://"):
            hint = "a Kubernetes Service of that name set it: use enableServiceLinks: false"
        topic = Topic("port", listener.port, listener.source)
        return topic.error("malformed", "malformed: this is not a port", hint)
    topic = Topic("port", str(Address("", listener.host, int(listener.port))), listener.source)
    try:
        with socket.socket(socket.AF_INET6 if ":" in listener.host else socket.AF_INET) as probe:
            # As the servers do, so that connections left in TIME_WAIT don't count.
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((listener.host, int(listener.port)))
    except PermissionError:
        message = f"UID {os.geteuid()} may not bind this port"
        return topic.error("no-permission", message, "use a port above 1023")
    except (OSError, TypeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            hint = "choose another port, or stop what holds it (the server itself, if it is up)"
            return topic.error("in-use", "already in use", hint)
        message = f"{listener.host} is not an address of this container"
        return topic.error("not-local", message, "bind 0.0.0.0, or the pod's own address")
    in_pod = launch.variable("KUBERNETES_SERVICE_HOST")
    if in_pod and listener.host in ("127.0.0.1", "localhost"):
        message = "free, but no other pod can reach this address"
        return topic.warning("loopback-only", message, "bind 0.0.0.0, or the pod's own address")
    return topic.ok("free")
