"""What the CUDA and CANN checks share: which one applies, device nodes, loading a driver."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from enum import Enum
from typing import Any

from bakeproof.doctor.deadline import Deadline
from bakeproof.doctor.launch import Launch
from bakeproof.doctor.result import Result, Topic


class Backend(Enum):
    CUDA = "cuda"
    CANN = "cann"
    OTHER = "other"


def detect_backend(launch: Launch) -> Backend:
    """From the image's ENV, which is there even when the driver is not."""
    if launch.variable("ASCEND_HOME_PATH") or launch.variable("ASCEND_TOOLKIT_HOME"):
        return Backend.CANN
    cuda = launch.variable("NVIDIA_REQUIRE_CUDA") or launch.variable("CUDA_VERSION")
    on_cpu = launch.variable("VLLM_TARGET_DEVICE") == "cpu"
    return Backend.CUDA if cuda and not on_cpu else Backend.OTHER


def check_nodes(
    folder: str, controls: Sequence[str], pattern: str, devices: Sequence[str], hint: str
) -> Result:
    """`devices` are the numbered nodes found, and `pattern` names them if there are none."""
    topic = Topic("devices", folder)
    missing = [name for name in controls if not os.path.exists(os.path.join(folder, name))]
    if missing := missing + ([] if devices else [pattern]):
        return topic.error("missing", f"missing: {', '.join(missing)}", hint)
    for name in (*controls, *devices):
        path = os.path.join(folder, name)
        if not os.access(path, os.R_OK | os.W_OK):
            owner = os.stat(path)
            message = f"UID {os.geteuid()} may not use {name}"
            fix = f"run as UID {owner.st_uid}, or add the group {owner.st_gid}"
            return topic.error("no-permission", message, fix)
    return topic.ok(", ".join(devices))


def ask_driver(library: str, launch: Launch, deadline: Deadline) -> dict[str, Any]:
    """What driver_probe.py learns. `hung` or `crashed` is set if it did not finish."""
    script = os.path.join(os.path.dirname(__file__), "driver_probe.py")
    command = [sys.executable, "-I", "-S", script, library]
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
