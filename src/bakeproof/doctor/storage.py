"""Shared memory, and the folders that a server writes to."""

import os
import pwd
import shutil
import tempfile

from bakeproof.doctor.launch import Launch
from bakeproof.doctor.result import Result, Status, Topic

_MIB = 1 << 20
# vLLM passes work to its workers through a ring of ten chunks.
_RING_CHUNKS, _CHUNK_MIB = 10, 16
_COMFORTABLE_MIB = 1024
_MORE_SHM = "use --shm-size=2g, or mount an emptyDir with medium: Memory at /dev/shm"


def check_shared_memory(launch: Launch, folder: str = "/dev/shm") -> list[Result]:
    topic = Topic("shm", folder)
    if reason := _why_not_writable(folder) if os.path.isdir(folder) else "it does not exist":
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


def _folder(launch: Launch, *choices: tuple[str, str], under_home: str) -> tuple[str, str]:
    """The first (variable, subfolder) that is set, as a path and that variable."""
    for variable, subfolder in choices:
        if value := launch.variable(variable):
            if value.startswith("~/"):
                value = _home(launch) + value[1:]
            return os.path.normpath(os.path.join(value, subfolder)), variable
    return os.path.join(_home(launch), under_home), "HOME"


def hub_cache(launch: Launch) -> tuple[str, str]:
    if folder := launch.flag("--download-dir"):
        return folder, "--download-dir"
    return _folder(
        launch,
        ("HF_HUB_CACHE", ""),
        ("HUGGINGFACE_HUB_CACHE", ""),
        ("HF_HOME", "hub"),
        ("XDG_CACHE_HOME", "huggingface/hub"),
        under_home=".cache/huggingface/hub",
    )


def check_caches(launch: Launch, compiles_for_cuda: bool, must_download: bool) -> list[Result]:
    vllm = _folder(
        launch, ("VLLM_CACHE_ROOT", ""), ("XDG_CACHE_HOME", "vllm"), under_home=".cache/vllm"
    )
    results = [
        _check_folder("vLLM's compile cache", *vllm),
        # A read-only cache that already holds the model is a common, working set-up.
        _check_folder("downloaded models", *hub_cache(launch), needed=must_download),
        _check_folder("temporary files", launch.variable("TMPDIR") or "/tmp", "TMPDIR"),
    ]
    if compiles_for_cuda:
        triton = _folder(
            launch, ("TRITON_CACHE_DIR", ""), ("TRITON_HOME", ".triton"), under_home=".triton"
        )
        base = ("FLASHINFER_WORKSPACE_BASE", ".cache/flashinfer")
        flashinfer = _folder(launch, base, under_home=".cache/flashinfer")
        results.append(_check_folder("Triton's kernels", *triton))
        results.append(_check_folder("FlashInfer's kernels", *flashinfer))
    return results


def _check_folder(purpose: str, folder: str, variable: str, needed: bool = True) -> Result:
    topic = Topic("cache", folder, variable)
    if reason := _why_not_writable(folder):
        hint = f"mount a writable volume there, or point {variable} at one"
        status = Status.ERROR if needed else Status.WARNING
        return topic.result(status, "not-writable", f"no place for {purpose}: {reason}", hint)
    return topic.ok(f"writable, for {purpose}")


def _why_not_writable(folder: str) -> str | None:
    """Write a nameless file in the nearest folder that exists. Mode bits miss a full disk."""
    existing = os.path.abspath(folder)
    while not os.path.lexists(existing):
        existing = os.path.dirname(existing)
    try:
        with tempfile.TemporaryFile(dir=existing, buffering=0) as file:
            file.write(b"x")
    except OSError as error:
        return f"UID {os.geteuid()} can't write in {existing} ({error.strerror})"
    return None
