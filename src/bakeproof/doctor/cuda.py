"""What NVIDIA's driver says of its version and its GPUs."""

import re
from typing import Any

from bakeproof.core.image_paths import REPORT_PATH
from bakeproof.doctor.deadline import Deadline
from bakeproof.doctor.driver import SHADOWED, ask_driver
from bakeproof.doctor.gpus import check_gpus
from bakeproof.doctor.launch import Launch
from bakeproof.doctor.result import Result, Topic
from bakeproof.doctor.stored_report import read_stored_report
from bakeproof.profiles.accelerators import CUDA

_FUNCTIONS = ("cuDriverGetVersion", "cuInit", "cuDeviceGetCount")
_GIVE_A_GPU = CUDA.device_files.hint if CUDA.device_files else ""
_STUB = 34
_INIT_ERRORS = {
    100: ("no-device", "it sees no GPU", f"check {CUDA.devices_variable}, and {_GIVE_A_GPU}"),
    802: ("not-ready", "the system is not ready", "start nvidia-fabricmanager on the host"),
    803: ("mismatch", "it doesn't match the host's kernel module", SHADOWED),
    804: ("mismatch", "this GPU can't use a forward-compatibility driver", SHADOWED),
}


def _toolkit(launch: Launch) -> tuple[int, int] | None:
    match = re.match(r"(\d+)\.(\d+)", launch.variable("CUDA_VERSION")) or re.search(
        r"cuda>=(\d+)\.(\d+)", launch.variable("NVIDIA_REQUIRE_CUDA")
    )
    return (int(match[1]), int(match[2])) if match else None


def check_cuda_driver(
    launch: Launch, deadline: Deadline, report_path: str = REPORT_PATH
) -> list[Result]:
    answer = ask_driver(CUDA.driver_library, launch, deadline, _FUNCTIONS)
    topic = Topic("driver", answer.get("path", CUDA.driver_library))
    if "error" in answer:
        return [topic.error("missing", f"can't be loaded: {answer['error']}", _GIVE_A_GPU)]
    if answer.get("crashed"):
        return [topic.error("crashed", "it crashed when asked for its devices", SHADOWED)]
    if answer.get("status") == _STUB or answer.get("version") == 0:
        return [topic.error("stub", "this is a link-time stub, not a driver", SHADOWED)]
    if "version" not in answer:
        return [topic.warning("timed-out", f"no answer in {deadline.seconds:g} s")]
    driver = (answer["version"] // 1000, answer["version"] % 1000 // 10)
    results = [_judge(topic, answer, driver, launch)]
    if capabilities := answer.get("capabilities"):
        results += check_gpus(capabilities, driver, read_stored_report(report_path, launch.env))
    return results


def _judge(topic: Topic, answer: dict[str, Any], driver: tuple[int, int], launch: Launch) -> Result:
    toolkit = _toolkit(launch) or driver
    versions = "supports CUDA {}.{}, and the image has {}.{}".format(*driver, *toolkit)
    if driver[0] < toolkit[0]:
        oldest = CUDA.oldest_drivers.get(toolkit[0])
        branch = f" to {oldest} or later" if oldest else ""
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
