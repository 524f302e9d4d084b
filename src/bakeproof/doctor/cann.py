"""Ascend's driver and device nodes."""

import glob
import os
import re

from bakeproof.doctor.accelerator import ask_driver, check_nodes
from bakeproof.doctor.deadline import Deadline
from bakeproof.doctor.launch import Launch
from bakeproof.doctor.result import Result, Topic

_LIBRARY = "libascend_hal.so"
_DRIVER = "/usr/local/Ascend/driver"
_CONTROLS = ("davinci_manager", "devmm_svm", "hisi_hdc")


def check_cann_devices(launch: Launch, folder: str = "/dev") -> list[Result]:
    npus = sorted(name for name in os.listdir(folder) if re.fullmatch(r"davinci\d+", name))
    hint = "pass each one with --device, or request NPUs for the pod"
    if npus and len(npus) < launch.local_workers:
        message = f"the flags need {launch.local_workers} NPUs, and there are {len(npus)}"
        return [Topic("devices", folder).error("too-few", message, hint)]
    return [check_nodes(folder, _CONTROLS, "davinciN", npus, hint)]


def check_cann_driver(launch: Launch, deadline: Deadline, driver: str = _DRIVER) -> list[Result]:
    answer = ask_driver(_LIBRARY, launch, deadline)
    topic = Topic("driver", answer.get("path", _LIBRARY))
    mount = f"mount the host's {_DRIVER}/lib64 and version.info at the same paths"
    if "error" in answer:
        return [topic.error("missing", f"can't be loaded: {answer['error']}", mount)]
    if answer.get("crashed"):
        return [topic.error("crashed", "it crashed when it was loaded", mount)]
    if answer.get("hung"):
        return [topic.warning("timed-out", f"no answer in {deadline.seconds:g} s")]
    if {"devlib", "stub"} & set(answer["path"].split("/")):
        hint = "take its folder off LD_LIBRARY_PATH, so that the host's driver is found"
        return [topic.error("stub", "this is a link-time stub, not a driver", hint)]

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


def _required_hal(launch: Launch) -> str:
    """The newest driver interface that any of the toolkit's components asks for."""
    home = glob.escape(
        launch.variable("ASCEND_HOME_PATH") or launch.variable("ASCEND_TOOLKIT_HOME")
    )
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
