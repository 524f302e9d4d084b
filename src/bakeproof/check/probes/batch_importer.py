"""Imports many modules in one process. Runs as `python -c`, on any Python 3 of the image.

Arguments: the mark that starts each line of its report, then the modules.
"""

import gc
import os
import sys


def missing_module(error: "BaseException | None") -> str:
    for _ in range(20):
        if isinstance(error, ModuleNotFoundError):
            return error.name or ""
        error = error and (error.__cause__ or error.__context__)
    return ""


def main(mark: str, *names: str) -> None:
    report = os.fdopen(os.dup(1), "w", buffering=1)
    # Their output might push the report out of what is kept.
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    sys.path[:] = [folder for folder in sys.path if folder]
    gc.disable()  # Imports free next to nothing, and the sweeps take a fifth of the time.
    for name in names:
        print(mark, "started", name, file=report)
        try:
            __import__(name)
        except SystemExit:
            print(mark, "exited", name, file=report)
        except BaseException as error:
            print(mark, "missing", name, missing_module(error), file=report)
        else:
            print(mark, "imported", name, file=report)
    os._exit(0)


if __name__ == "__main__":
    arguments, sys.argv[1:] = sys.argv[1:], []
    main(*arguments)
