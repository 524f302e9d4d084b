"""A relay on loopback whose connections share 1 Gbit/s, as those of a node's one link do."""

import contextlib
import socket
import socketserver
import threading
import time
from collections.abc import Callable, Iterator

_BYTES_A_SECOND = 1e9 / 8
_PIECE = 1 << 20


class _Link:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._free_at = 0.0

    def carry(self, size: int) -> None:
        with self._lock:
            # It may run a little ahead, or the time that it takes to wake would slow it.
            self._free_at = max(self._free_at, time.monotonic() - 0.05) + size / _BYTES_A_SECOND
            wait = self._free_at - time.monotonic()
        time.sleep(max(0, wait))


def _copy(source: socket.socket, target: socket.socket, carry: Callable[[int], None]) -> None:
    with contextlib.suppress(OSError):
        while piece := source.recv(_PIECE):
            carry(len(piece))
            target.sendall(piece)
        target.shutdown(socket.SHUT_WR)


@contextlib.contextmanager
def gigabit_link(address: str) -> Iterator[str]:
    """Gives the HOST:PORT that leads to `address`."""
    (host, port), link = address.split(":"), _Link()

    class Relay(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with socket.create_connection((host, int(port))) as far:
                up = (self.request, far, lambda _size: None)
                threading.Thread(target=_copy, args=up, daemon=True).start()
                _copy(far, self.request, link.carry)

    with socketserver.ThreadingTCPServer((host, 0), Relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"{host}:{server.server_address[1]}"
        finally:
            server.shutdown()
