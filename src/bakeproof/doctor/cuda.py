"""NVIDIA's driver and device nodes."""

import os
import re
from typing import Any

from bakeproof.doctor.accelerator import ask_driver, check_nodes
from bakeproof.doctor.deadline import Deadline
from bakeproof.doctor.launch import Launch
from bakeproof.doctor.result import Result, Topic

_LIBRARY = "libcuda.so.1"
_GIVE_A_GPU = "start the container with --gpus, or request nvidia.com/gpu for the pod"
_SHADOWED = "take its folder off LD_LIBRARY_PATH, so that the host's driver is found"
# The oldest driver branch for each major version of the toolkit.
_BRANCHES = {11: 450, 12: 525, 13: 580}
_STUB = 34
_INIT_ERRORS = {
    100: ("no-device", "it sees no GPU", f"check CUDA_VISIBLE_DEVICES, and {_GIVE_A_GPU}"),
    802: ("not-ready", "the system is not ready", "start nvidia-fabricmanager on the host"),
    803: ("mismatch", "it doesn't match the host's kernel module", _SHADOWED),
    804: ("mismatch", "this GPU can't use a forward-compatibility driver", _SHADOWED),
}


def check_cuda_devices(launch: Launch, folder: str = "/dev") -> list[Result]:
    if os.path.exists(os.path.join(folder, "dxg")):  # WSL has this node alone
        return [check_nodes(folder, (), "dxg", ["dxg"], _GIVE_A_GPU)]
    gpus = sorted(name for name in os.listdir(folder) if re.fullmatch(r"nvidia\d+", name))
    return [check_nodes(folder, ("nvidiactl", "nvidia-uvm"), "nvidiaN", gpus, _GIVE_A_GPU)]


def _toolkit(launch: Launch) -> tuple[int, int] | None:
    match = re.match(r"(\d+)\.(\d+)", launch.variable("CUDA_VERSION")) or re.search(
        r"cuda>=(\d+)\.(\d+)", launch.variable("NVIDIA_REQUIRE_CUDA")
    )
    return (int(match[1]), int(match[2])) if match else None


def check_cuda_driver(launch: Launch, deadline: Deadline) -> list[Result]:
    answer = ask_driver(_LIBRARY, launch, deadline)
    topic = Topic("driver", answer.get("path", _LIBRARY))
    if "error" in answer:
        return [topic.error("missing", f"can't be loaded: {answer['error']}", _GIVE_A_GPU)]
    if answer.get("crashed"):
        return [topic.error("crashed", "it crashed when asked for its devices", _SHADOWED)]
    if answer.get("status") == _STUB or answer.get("version") == 0:
        return [topic.error("stub", "this is a link-time stub, not a driver", _SHADOWED)]
    if "version" not in answer:
        return [topic.warning("timed-out", f"no answer in {deadline.seconds:g} s")]
    return [_judge(topic, answer, launch)]


def _judge(topic: Topic, answer: dict[str, Any], launch: Launch) -> Result:
    driver = (answer["version"] // 1000, answer["version"] % 1000 // 10)
    toolkit = _toolkit(launch) or driver
    versions = "supports CUDA {}.{}, and the image has {}.{}".format(*driver, *toolkit)
    if driver[0] < toolkit[0]:
        branch = f" to {_BRANCHES[toolkit[0]]} or later" if toolkit[0] in _BRANCHES else ""
        return topic.error("too-old", f"too old: it {versions}", f"upgrade the driver{branch}")
    if answer.get("hung"):
        hint = "turn on persistence mode; if it stays slow, look for Xid errors in the host's log"
        return topic.warning("timed-out", f"{versions}, but is slow to list its GPUs", hint)
    if status := answer["status"]:
        unknown = ("failed", "it can't start", "run nvidia-smi on the host")
        outcome, reason, hint = _INIT_ERRORS.get(status, unknown)
        return topic.error(outcome, f"{reason} (CUDA error {status})", hint)
    if answer["devices"] < launch.local_workers:
        message = f"the flags need {launch.local_workers} GPUs, and it sees {answer['devices']}"
        return topic.error("too-few", message, "give it more, or lower the parallel sizes")
    if driver < toolkit:
        hint = "most kernels will run, but those shipped only as PTX need a newer driver"
        return topic.warning("older", versions, hint)
    return topic.ok(f"{versions}; GPUs: {answer['devices']}")
