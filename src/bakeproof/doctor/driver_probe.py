"""Loads a driver library in a process of its own, since a broken one can crash or hang."""

import ctypes
import json
import os
import sys


def tell(**facts: object) -> None:
    print("\nfact", json.dumps(facts), flush=True)


def loaded_from(name: str) -> str:
    stem = name.partition(".so")[0] + ".so"
    with open("/proc/self/maps", errors="replace") as maps:
        paths = (line.split(None, 5)[-1].strip() for line in maps)
        return next((path for path in paths if os.path.basename(path).startswith(stem)), name)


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


if __name__ == "__main__":
    main(*sys.argv[1:])
