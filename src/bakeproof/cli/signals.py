"""Makes a request to stop unwind a command as Ctrl-C does, so that it removes what it made."""

import contextlib
import signal
import threading
from collections.abc import Iterator


class Stopped(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        super().__init__()
        self.number = number


@contextlib.contextmanager
def stopping_cleanly() -> Iterator[None]:
    stopping = False

    def stop(number: int, _: object) -> None:
        nonlocal stopping
        # `timeout` and CI runners signal twice, and the second must not cut the clean-up short.
        if not stopping:
            stopping = True
            raise Stopped(number)

    with contextlib.ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGHUP):
                if signal.getsignal(number) is signal.SIG_DFL:  # `nohup` ignores SIGHUP
                    restore.callback(signal.signal, number, signal.signal(number, stop))
        yield
