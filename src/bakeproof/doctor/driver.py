"""Whether the host's driver loads, which can be asked of any accelerator."""

import json
import logging
import os
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

from bakeproof.doctor.deadline import Deadline
from bakeproof.doctor.launch import Launch
from bakeproof.doctor.result import Result, Topic
from bakeproof.profiles.accelerators import LINK_TIME_FOLDERS, Accelerator

log = logging.getLogger(__name__)

SHADOWED = "take its folder off LD_LIBRARY_PATH, so that the host's driver is found"


def check_driver_loads(
    accelerator: Accelerator, launch: Launch, deadline: Deadline, hint: str = ""
) -> list[Result]:
    """`hint` says how to give the driver to a container."""
    library = accelerator.driver_library
    hint = hint or f"mount the host's {library} in a folder that the loader searches"
    answer = ask_driver(library, launch, deadline)
    topic = Topic("driver", answer.get("path", library))
    if "error" in answer:
        return [topic.error("missing", f"can't be loaded: {answer['error']}", hint)]
    if answer.get("crashed"):
        return [topic.error("crashed", "it crashed when it was loaded", hint)]
    if answer.get("hung"):
        return [topic.warning("timed-out", f"no answer in {deadline.seconds:g} s")]
    if any(folder in answer["path"] for folder in LINK_TIME_FOLDERS):
        return [topic.error("stub", "this is a link-time stub, not a driver", SHADOWED)]
    return [topic.ok("it loads")]


def ask_driver(
    library: str, launch: Launch, deadline: Deadline, functions: Sequence[str] = ()
) -> dict[str, Any]:
    """What driver_probe.py learns. `hung` or `crashed` is set if it did not finish."""
    script = os.path.join(os.path.dirname(__file__), "driver_probe.py")
    command = [sys.executable, "-I", "-S", script, library, *functions]
    log.debug("loading %s in a process of its own", library)
    answer: dict[str, Any] = {}
    try:
        done = subprocess.run(command, env=launch.env, capture_output=True, timeout=deadline.left())
        output = done.stdout
        answer["crashed"] = done.returncode != 0
    except subprocess.TimeoutExpired as expired:
        output = expired.stdout or b""
        answer["hung"] = True
    for line in output.splitlines():
        if line.startswith(b"fact "):
            answer.update(json.loads(line[5:]))
    return answer
