"""Runs the doctor in this process, with loopback servers and a resolver that asks nobody."""

import socket
import threading
from contextlib import contextmanager, suppress

from bakeproof.doctor.examine import examine
from bakeproof.doctor.launch import read_launch


def no_such_name(host, port):
    raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")


def diagnose(check, command=(), env=None, resolver=no_such_name, timeout=20):
    """The lines of one check, or of all for None."""
    results = examine(read_launch(command, env or {}), timeout, resolver)
    return [result for result in results if check in (None, result.check)]


def outcomes(results):
    return [(result.status.value, result.outcome) for result in results]


@contextmanager
def refusing_port():
    """A port that is ours, and that nothing listens on."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@contextmanager
def server(reply=b"", requests=None):
    """A loopback port that answers each connection with `reply`; None never answers."""

    def serve():
        with suppress(OSError):
            while True:
                with listener.accept()[0] as connection:
                    request = connection.recv(4096)
                    if requests is not None:
                        requests.append(request)
                    connection.sendall(reply)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        if reply is not None:
            threading.Thread(target=serve, daemon=True).start()
        yield listener.getsockname()[1]
        with suppress(OSError):
            listener.shutdown(socket.SHUT_RDWR)
