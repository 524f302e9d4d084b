"""Confines a probe, then becomes it. Runs as a script, with a JSON request on standard input.

Request: argv, env, cwd; `account` to become; `isolate` to leave the network; and, to run inside an
unpacked image, `root`, an empty `scratch` folder and the `standins` folder with its `target`.
"""

import fcntl
import json
import os
import resource
import signal
import socket
import struct
import sys
import warnings  # noqa: F401  (os.execvpe imports it, which it can't do after chroot)
from typing import Any

_NEW_MOUNTS, _NEW_USERS, _NEW_PIDS, _NEW_NETWORK = 0x20000, 0x10000000, 0x20000000, 0x40000000
_BIND, _RECURSIVE, _PRIVATE = 0x1000, 0x4000, 0x40000
_SET_INTERFACE_FLAGS, _UP = 0x8914, 0x1
_DEVICES = ("null", "zero", "full", "random", "urandom")


def _libc(function: str, *arguments: object) -> None:
    import ctypes

    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments):
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")


def _mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    _libc("mount", *map(os.fsencode, (source, target, kind)), flags, os.fsencode(options))


def _unshare(flags: int, as_root: bool) -> None:
    uid, gid = os.geteuid(), os.getegid()
    _libc("unshare", flags | (_NEW_USERS if uid else 0))
    if uid:
        inner_uid, inner_gid = (0, 0) if as_root else (uid, gid)
        for name, text in (
            ("setgroups", "deny"),
            ("uid_map", f"{inner_uid} {uid} 1"),
            ("gid_map", f"{inner_gid} {gid} 1"),
        ):
            with open(f"/proc/self/{name}", "w") as file:
                file.write(text)
    if flags & _NEW_NETWORK:
        with socket.socket() as handle:
            fcntl.ioctl(handle, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))


def _continue_in_child() -> None:
    if child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        os._exit(status if status >= 0 else 128 - status)


def _mount_point(path: str) -> str:
    """A real folder at `path`: the image's own entry might be a link to the host."""
    if os.path.islink(path) or os.path.isfile(path):
        os.unlink(path)
    os.makedirs(path, exist_ok=True)
    return path


def _enter(request: dict[str, Any]) -> None:
    """Change root to an overlay of the image, whose writes go to memory and vanish."""
    _mount("none", "/", flags=_RECURSIVE | _PRIVATE)
    _mount("tmpfs", request["scratch"], "tmpfs")
    os.chdir(request["scratch"])
    for name in ("lower", "upper", "work", "root"):
        os.mkdir(name)
    _mount(request["root"], "lower", flags=_BIND)
    _mount("overlay", "root", "overlay", options="lowerdir=lower,upperdir=upper,workdir=work")
    _mount("proc", _mount_point("root/proc"), "proc")
    _mount("tmpfs", _mount_point("root/dev"), "tmpfs", options="mode=755")
    _mount("tmpfs", _mount_point("root/dev/shm"), "tmpfs")
    for name in _DEVICES:
        os.close(os.open(f"root/dev/{name}", os.O_CREAT))
        _mount(f"/dev/{name}", f"root/dev/{name}", flags=_BIND)
    for name, target in (("fd", ""), ("stdin", "/0"), ("stdout", "/1"), ("stderr", "/2")):
        os.symlink(f"/proc/self/fd{target}", f"root/dev/{name}")
    if request.get("standins"):
        _mount(request["standins"], _mount_point("root" + request["target"]), flags=_BIND)
    os.chroot("root")
    os.chdir("/")


def _confine(request: dict[str, Any]) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.umask(0o022)
    flags = _NEW_NETWORK if request.get("isolate") else 0
    if request.get("root"):
        _unshare(flags | _NEW_MOUNTS | _NEW_PIDS, as_root=True)
        _continue_in_child()
        _enter(request)
        # The first process of a namespace ignores its own abort(), so the probe is the second.
        _continue_in_child()
    elif flags:
        _unshare(flags, as_root=False)
    if request.get("root") or request.get("account"):
        os.makedirs(request["cwd"], exist_ok=True)
    os.chdir(request["cwd"])
    if account := request.get("account"):
        os.fchown(1, account["uid"], account["gid"])  # so that it can open /dev/stdout
        os.setgroups(account["groups"])
        os.setgid(account["gid"])
        os.setuid(account["uid"])


def main() -> None:
    request = json.load(sys.stdin)
    # Python ignores these, and the probe would inherit that.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    try:
        _confine(request)
    except (OSError, ImportError, AttributeError, OverflowError) as error:
        sys.exit(f"can't set up the probe: {error}")
    if argv := request["argv"]:
        try:
            os.execvpe(argv[0], argv, request["env"])
        except OSError as error:
            os.write(2, os.fsencode(f"can't start {argv[0]}: {error.strerror}\n"))
            os._exit(126)
    os._exit(0)


if __name__ == "__main__":
    main()
