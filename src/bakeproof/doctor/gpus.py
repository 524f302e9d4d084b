"""Holds the GPUs that the driver sees against those that the image has code for."""

from collections.abc import Sequence

from bakeproof.core.support import DeviceStatus
from bakeproof.doctor.result import Result, Topic
from bakeproof.doctor.stored_report import StoredReport
from bakeproof.profiles.device_code import Version


def check_gpus(capabilities: Sequence[int], driver: Version, stored: StoredReport) -> list[Result]:
    """One line for each kind of GPU. `driver` is the CUDA version that the driver supports."""
    return [_check(capability, driver, stored) for capability in sorted(set(capabilities))]


def _check(capability: int, driver: Version, stored: StoredReport) -> Result:
    topic = Topic("gpu", f"sm_{capability}")
    if not stored.devices:
        return topic.skipped(f"the supported GPUs aren't known: {stored.absence}")
    row = next((row for row in stored.devices if row.capability == capability), None)
    if row is None or row.status is DeviceStatus.NOT_CHECKED:
        hint = f'add "sm_{capability}" to `devices` in the contract, and build again'
        return topic.skipped("the image wasn't checked for this GPU", hint)
    if row.status is DeviceStatus.SUPPORTED:
        return topic.ok("the image has code for it")
    if row.status is DeviceStatus.LIMITED:
        return topic.warning("limited", f"it can serve, with limits: {row.reason}")
    if row.needs_cuda:
        if driver >= tuple(int(part) for part in row.needs_cuda.split(".") if part.isdecimal()):
            return topic.ok("this driver can compile the image's PTX for it")
        return stored.fault(topic, "too-old", row.reason, "upgrade the driver")
    others = [row.name for row in stored.devices if row.status is DeviceStatus.SUPPORTED]
    hint = "take an image that is built for it"
    if others:
        hint += f", or run this one on {', '.join(others)}"
    return stored.fault(topic, "unsupported", row.reason, hint)
