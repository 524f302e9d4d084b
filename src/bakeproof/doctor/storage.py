"""Shared memory, and the folders that a server writes to."""

import os
import pwd
import shutil
import sys
import tempfile
from collections.abc import Sequence

from bakeproof.doctor.launch import Launch
from bakeproof.doctor.result import Result, Status, Topic
from bakeproof.profiles.caches import Cache
from bakeproof.profiles.engines import VLLM
from bakeproof.profiles.packages import HUGGING_FACE_MODELS, Compiler

_MIB = 1 << 20
# vLLM passes work to its workers through a ring of ten chunks.
_RING_CHUNKS, _CHUNK_MIB = 10, 16
_COMFORTABLE_MIB = 1024
_MORE_SHM = "use --shm-size=2g, or mount an emptyDir with medium: Memory at /dev/shm"


def check_shared_memory(launch: Launch, folder: str = "/dev/shm") -> list[Result]:
    topic = Topic("shm", folder)
    if reason := why_not_writable(folder) if os.path.isdir(folder) else "it does not exist":
        return [topic.error("not-writable", reason, _MORE_SHM)]
    free = shutil.disk_usage(folder).free // _MIB
    chunk = launch.variable("VLLM_MQ_MAX_CHUNK_BYTES_MB")
    ring = _RING_CHUNKS * (int(chunk) if chunk.isdecimal() else _CHUNK_MIB)
    workers = launch.count("--tensor-parallel-size") * launch.count("--pipeline-parallel-size")
    if workers > 1 and free < ring:
        message = f"{free} MiB free, and the queue to {workers} workers alone takes {ring} MiB"
        return [topic.error("too-small", message, _MORE_SHM)]
    if free < _COMFORTABLE_MIB:
        message = f"{free} MiB free, which is little for worker processes, NCCL or a KV connector"
        return [topic.warning("too-small", message, _MORE_SHM)]
    return [topic.ok(f"{free} MiB free")]


def _home(launch: Launch) -> str:
    try:
        return launch.variable("HOME") or pwd.getpwuid(os.geteuid()).pw_dir
    except KeyError:
        return "/"


def hub_cache(launch: Launch) -> tuple[str, str]:
    if folder := launch.flag("--download-dir"):
        return folder, "--download-dir"
    return HUGGING_FACE_MODELS.locate(launch.env, _home(launch))


def check_caches(
    launch: Launch, compilers: Sequence[Compiler], must_download: bool
) -> list[Result]:
    def check(cache: Cache, is_loaded: bool = True) -> Result:
        """Compiled libraries are loaded from these."""
        folder, variable = cache.locate(launch.env, _home(launch))
        result = _check_folder(cache.purpose, folder, variable)
        if result.status is not Status.OK or not _is_noexec(folder):
            return result
        message = f"it is mounted noexec, so no library in {cache.purpose} can be loaded"
        hint = f"mount it with exec (--tmpfs DIR:exec), or point {variable} at another volume"
        status = Status.ERROR if is_loaded else Status.WARNING
        return Topic("cache", folder, variable).result(status, "noexec", message, hint)

    return [
        *(check(cache, "--enforce-eager" not in launch.flags) for cache in VLLM.caches),
        # A read-only cache that already holds the model is a common, working set-up.
        _check_folder(HUGGING_FACE_MODELS.purpose, *hub_cache(launch), needed=must_download),
        _check_folder("temporary files", launch.variable("TMPDIR") or "/tmp", "TMPDIR"),
        *(check(compiler.cache) for compiler in compilers if compiler.cache),
    ]


def _check_folder(purpose: str, folder: str, variable: str, needed: bool = True) -> Result:
    topic = Topic("cache", folder, variable)
    if reason := why_not_writable(folder):
        hint = f"mount a writable volume there, or point {variable} at one"
        status = Status.ERROR if needed else Status.WARNING
        return topic.result(status, "not-writable", f"no place for {purpose}: {reason}", hint)
    return topic.ok(f"writable, for {purpose}")


def _nearest_existing(folder: str) -> str:
    existing = os.path.abspath(folder)
    while not os.path.lexists(existing):
        existing = os.path.dirname(existing)
    return existing


def _is_noexec(folder: str) -> bool:
    if sys.platform != "linux":
        return False
    return bool(os.statvfs(_nearest_existing(folder)).f_flag & os.ST_NOEXEC)


def why_not_writable(folder: str) -> str | None:
    """Write a nameless file in the nearest folder that exists. Mode bits miss a full disk."""
    existing = _nearest_existing(folder)
    try:
        with tempfile.TemporaryFile(dir=existing, buffering=0) as file:
            file.write(b"x")
    except OSError as error:
        return f"UID {os.geteuid()} can't write in {existing} ({error.strerror})"
    return None
