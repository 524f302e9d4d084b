"""Picks the stand-ins for a device."""

from collections.abc import Callable, Mapping
from pathlib import Path

from bakeproof.dryrun.plan import Plan
from bakeproof.dryrun.standins import cann, cuda
from bakeproof.dryrun.standins.setup import NoStandin, Setup
from bakeproof.profiles.devices import Device, find_device

# By accelerator. Each writes what it needs into the folder, or raises NoStandin.
_STANDINS: Mapping[str, Callable[[Plan, Device, Path], Setup]] = {
    "cuda": cuda.set_up,
    "cann": cann.set_up,
}


def set_up(plan: Plan, folder: Path) -> Setup:
    if plan.device is None:
        raise NoStandin("bakeproof can pretend no device that this image serves on")
    device = find_device(plan.device)
    if device.accelerator not in _STANDINS:
        raise NoStandin(f"bakeproof has no stand-ins for {device.product}")
    if plan.standins is None:
        raise NoStandin("no stand-ins were given; a build and `bakeproof check IMAGE` bring them")
    folder.mkdir()
    return _STANDINS[device.accelerator](plan, device, folder)
