"""Imports one module and says how far it got. Runs as `python -c`, on any Python 3 of the image.

Arguments: the module, the seconds after which to print where it hangs, and whether to look in the
working directory. It imports next to nothing first, so that the module meets a fresh interpreter.
"""

import faulthandler
import os
import sys

MARK = "bakeproof-probe:"


def say(key: str, value: object = "") -> None:
    line = "\n" + " ".join([MARK, key, *str(value).split()])[:2000] + "\n"
    os.write(CHANNEL, line.encode("utf-8", "backslashreplace"))


def holds_code(folder: str) -> bool:
    names = (name for _, _, names in os.walk(folder) for name in names)
    return any(not name.endswith(".pyc") for name in names)


def describe(error: BaseException) -> None:
    frames, step = [], error.__traceback__
    while step is not None:
        file = step.tb_frame.f_code.co_filename
        if not file.startswith("<"):
            frames.append(file + ":" + str(step.tb_lineno))
        step = step.tb_next
    for frame in frames[-8:]:
        say("frame", frame)
    say("exception", type(error).__name__)
    say("error", type(error).__name__ + ": " + str(error))
    cause = error.__cause__ or error.__context__
    for _ in range(4):
        if cause is not None:
            say("cause", type(cause).__name__ + ": " + str(cause))
            cause = cause.__cause__ or cause.__context__


def main(name: str, patience: str, in_workdir: str) -> None:
    faulthandler.enable(CHANNEL)
    faulthandler.dump_traceback_later(float(patience), repeat=True, file=CHANNEL)
    # A console script doesn't search the working directory, where a checkout may hide the package.
    sys.path[:] = [folder for folder in sys.path if folder]
    if in_workdir:
        sys.path.insert(0, "")
    try:
        __import__(name)
        module = sys.modules.get(name)
        folders = [] if getattr(module, "__file__", None) else getattr(module, "__path__", [])
        if list(folders) and not any(map(holds_code, folders)):
            raise ImportError(name + " is an empty folder, not a package: " + next(iter(folders)))
    except BaseException as error:
        describe(error)
        os._exit(1)
    say("imported")


if __name__ == "__main__":
    CHANNEL = os.dup(2)  # the module may redirect or close standard error
    arguments, sys.argv[1:] = sys.argv[1:], []
    main(*arguments)
