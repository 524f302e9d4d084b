"""A time limit that a busy machine stretches, so that waiting for a core is never called a hang."""

import os
import time
from pathlib import Path

# However busy the machine is, and however long a compiler runs, the wait ends.
_MOST_STRETCH = 20


class TimeLimit:
    def __init__(self, seconds: float) -> None:
        self._left = seconds
        self._last = time.monotonic()
        self._end = self._last + seconds * _MOST_STRETCH

    def has_run_out(self, paused: bool = False) -> bool:
        """Call it often: it counts the time since the last call, unless `paused`."""
        now = time.monotonic()
        if not paused:
            self._left -= (now - self._last) * _share_of_a_core()
        self._last = now
        return self._left <= 0 or now >= self._end


def _share_of_a_core() -> float:
    # The fourth field counts the machine's runnable tasks, this one among them.
    runnable = int(Path("/proc/loadavg").read_text().split()[3].partition("/")[0]) - 1
    return min(1.0, (os.cpu_count() or 1) / max(runnable, 1))
