"""What CANN needs: a driver that is new enough, a known UID, and a working directory to write."""

import glob
import os
import pwd
import re

from bakeproof.doctor.deadline import Deadline
from bakeproof.doctor.driver import check_driver_loads
from bakeproof.doctor.launch import Launch
from bakeproof.doctor.result import Result, Status, Topic
from bakeproof.doctor.storage import why_not_writable
from bakeproof.profiles.accelerators import CANN

_DRIVER = os.path.normpath(CANN.drivers[0].mounted_in or "/")
_PARALLEL_SIZES = ("--tensor-parallel-size", "--pipeline-parallel-size", "--data-parallel-size")


def check_cann_driver(launch: Launch, deadline: Deadline, driver: str = _DRIVER) -> list[Result]:
    mount = f"mount the host's {_DRIVER}/lib64 and version.info at the same paths"
    [loaded] = check_driver_loads(CANN, launch, deadline, mount)
    if loaded.status is not Status.OK:
        return [loaded]

    topic = Topic("driver", loaded.subject)
    installed = _read_info(os.path.join(driver, "version.info"))
    if "Version" not in installed:
        return [
            topic.warning("no-version", f"it loads, but {driver}/version.info is not here", mount)
        ]
    have, need = installed.get("ascendhal_version", ""), _required_hal(launch)
    version = f"driver {installed['Version']}"
    if not (have and need):
        return [topic.ok(f"{version}; there is no HAL version to compare with the toolkit's")]
    versions = f"{version} has HAL {have}, and the toolkit needs {need}"
    if _numbers(have) < _numbers(need):
        return [topic.error("too-old", f"too old: {versions}", "upgrade the driver and firmware")]
    return [topic.ok(versions)]


def check_cann_user(launch: Launch) -> list[Result]:
    uid = os.geteuid()
    topic = Topic("user", f"UID {uid}")
    try:
        return [topic.ok(f"known as {pwd.getpwuid(uid).pw_name}")]
    except KeyError:
        message = "it has no passwd entry, so HCCL fails with code 19 once there are two workers"
        hint = "run as UID 1000, or give this UID a line in /etc/passwd"
        is_parallel = any(launch.count(flag) > 1 for flag in _PARALLEL_SIZES)
        status = Status.ERROR if is_parallel else Status.WARNING
        return [topic.result(status, "no-passwd-entry", message, hint)]


def check_cann_workdir() -> list[Result]:
    topic = Topic("workdir", os.getcwd())
    if reason := why_not_writable(topic.subject):
        hint = "run in group 0, or make a writable volume the working directory"
        return [topic.error("not-writable", f"no place for CANN's compiler: {reason}", hint)]
    return [topic.ok("writable, for CANN's compiler")]


def _required_hal(launch: Launch) -> str:
    """The newest driver interface that any of the toolkit's components asks for."""
    home = glob.escape(next(filter(None, map(launch.variable, CANN.image_variables)), ""))
    files = glob.glob(f"{home}/*/version.info") + glob.glob(f"{home}/share/info/*/version.info")
    needs = (_read_info(file).get("required_driver_ascendhal_version", "") for file in files)
    return max(needs, key=_numbers, default="")


def _read_info(path: str) -> dict[str, str]:
    try:
        with open(path, errors="replace") as file:
            pairs = [line.partition("=") for line in file]
    except OSError:
        return {}
    return {key.strip(): value.strip().strip('"') for key, _, value in pairs}


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]
