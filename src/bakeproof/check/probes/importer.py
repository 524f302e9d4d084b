"""Imports one module and says how far it got. Runs as `python -c`, on any Python 3 of the image.

Arguments: the module, the seconds after which to print where it hangs, whether to look in the
working directory, and the names of the drivers' files. It imports next to nothing first, so that
the module meets a fresh interpreter.
"""

import faulthandler
import os
import sys

MARK = "bakeproof-probe:"
DEVICE_USES: "list[tuple[str, str]]" = []


def say(key: str, value: object = "") -> None:
    line = "\n" + " ".join([MARK, key, *str(value).split()])[:2000] + "\n"
    os.write(CHANNEL, line.encode("utf-8", "backslashreplace"))


def holds_code(folder: str) -> bool:
    names = (name for _, _, names in os.walk(folder) for name in names)
    return any(not name.endswith(".pyc") for name in names)


def home_of(error: BaseException, variables: "dict[str, object]") -> str:
    """The file that defines what the error is about. Its package may be in no frame."""
    if isinstance(error, ImportError):
        return error.path or ""
    for thing in (getattr(error, "obj", None), variables.get("self"), variables.get("cls")):
        if thing is not None:
            kind = thing if isinstance(thing, type) else type(thing)
            module = thing if kind is type(sys) else sys.modules.get(kind.__module__)
            return str(getattr(module, "__dict__", {}).get("__file__", ""))
    return ""


def watch_devices(names: "list[str]") -> None:
    """Notes which file opens a driver's library, device file or program."""
    standard = os.path.dirname(os.__file__)

    def audit(event: str, arguments: "tuple[object, ...]") -> None:
        if event not in ("open", "os.listdir", "ctypes.dlopen", "subprocess.Popen"):
            return
        target = str(arguments[0])
        if not (target.startswith(wanted) or os.path.basename(target) in wanted):
            return
        frame = sys._getframe(1)
        while frame.f_back and is_standard(frame.f_code.co_filename):
            frame = frame.f_back
        DEVICE_USES.append((os.path.basename(target), frame.f_code.co_filename))

    def is_standard(file: str) -> bool:
        return file.startswith(("<", standard)) and "-packages/" not in file

    wanted = tuple(names)
    if hasattr(sys, "addaudithook"):
        sys.addaudithook(audit)


def describe(error: BaseException) -> None:
    frames, step = [], error.__traceback__
    while step is not None:
        file = step.tb_frame.f_code.co_filename
        if not file.startswith("<"):
            frames.append(":".join([file, str(step.tb_lineno), step.tb_frame.f_code.co_name]))
        last, step = step.tb_frame, step.tb_next
    for frame in frames[-60:]:
        say("frame", frame)
    say("object", home_of(error, last.f_locals))
    for what, file in DEVICE_USES[-20:]:
        say("used", what + " " + file)
    say("exception", type(error).__name__)
    say("error", type(error).__name__ + ": " + str(error))
    cause: BaseException | None = error
    for _ in range(20):
        cause = cause and (cause.__cause__ or cause.__context__)
        if cause is not None:
            say("cause", type(cause).__name__ + ": " + str(cause))


def main(name: str, patience: str, in_workdir: str, device_names: str) -> None:
    watch_devices(device_names.split())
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
