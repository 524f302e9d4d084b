"""Loads a driver library in a process of its own, since a broken one can crash or hang."""

import ctypes
import json
import os
import sys

CAPABILITY_MAJOR, CAPABILITY_MINOR = 75, 76  # of CUdevice_attribute


def tell(**facts: object) -> None:
    print("\nfact", json.dumps(facts), flush=True)


def loaded_from(name: str) -> str:
    stem = name.partition(".so")[0] + ".so"
    with open("/proc/self/maps", errors="replace") as maps:
        paths = (line.split(None, 5)[-1].strip() for line in maps)
        return next((path for path in paths if os.path.basename(path).startswith(stem)), name)


def capabilities(library: ctypes.CDLL, count: int) -> list[int]:
    """Of each GPU that CUDA's driver will describe: 90 is 9.0."""
    if not (hasattr(library, "cuDeviceGet") and hasattr(library, "cuDeviceGetAttribute")):
        return []
    found = []
    device, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    for index in range(count):
        if not (
            library.cuDeviceGet(ctypes.byref(device), index)
            or library.cuDeviceGetAttribute(ctypes.byref(major), CAPABILITY_MAJOR, device)
            or library.cuDeviceGetAttribute(ctypes.byref(minor), CAPABILITY_MINOR, device)
        ):
            found.append(major.value * 10 + minor.value)
    return found


def main(name: str, *functions: str) -> None:
    """`functions`, if given, get the version, start the driver, and count its devices."""
    try:
        library = ctypes.CDLL(name)
    except OSError as error:
        tell(error=str(error))
        return
    tell(path=loaded_from(name))
    if functions:
        get_version, start, count_devices = functions
        number = ctypes.c_int()
        library[get_version](ctypes.byref(number))
        tell(version=number.value)
        status = library[start](0) or library[count_devices](ctypes.byref(number))
        tell(status=status, devices=0 if status else number.value)
        if not status:
            tell(capabilities=capabilities(library, number.value))


if __name__ == "__main__":
    main(*sys.argv[1:])
