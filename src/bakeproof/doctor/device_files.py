"""The accelerator's files in /dev."""

import os
import re
from collections.abc import Sequence

from bakeproof.doctor.launch import Launch
from bakeproof.doctor.result import Result, Topic
from bakeproof.profiles.accelerators import DeviceFiles


def check_device_files(files: DeviceFiles, launch: Launch, folder: str = "/dev") -> list[Result]:
    topic = Topic("devices", folder)
    if files.substitute and os.path.exists(os.path.join(folder, files.substitute)):
        return [_check_access(topic, folder, (), [files.substitute])]
    numbered = re.compile(re.escape(files.prefix) + r"\d+")
    devices = sorted(filter(numbered.fullmatch, os.listdir(folder)))
    needed = launch.local_workers
    if files.countable and 0 < len(devices) < needed:
        message = f"the flags need {needed} {files.plural}, and there are {len(devices)}"
        return [topic.error("too-few", message, files.hint)]
    missing = [name for name in files.controls if not os.path.exists(os.path.join(folder, name))]
    if not devices:
        missing.append(f"{files.prefix}N")
    if missing:
        return [topic.error("missing", f"missing: {', '.join(missing)}", files.hint)]
    return [_check_access(topic, folder, files.controls, devices)]


def _check_access(
    topic: Topic, folder: str, controls: Sequence[str], devices: Sequence[str]
) -> Result:
    for name in (*controls, *devices):
        path = os.path.join(folder, name)
        if not os.access(path, os.R_OK | os.W_OK):
            owner = os.stat(path)
            message = f"UID {os.geteuid()} may not use {name}"
            fix = f"run as UID {owner.st_uid}, or add the group {owner.st_gid}"
            return topic.error("no-permission", message, fix)
    return topic.ok(", ".join(devices))
