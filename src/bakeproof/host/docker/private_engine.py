"""A dockerd of bakeproof's own, for Debian hosts that have none.

It has no bridge and no firewall rules, so it leaves the host's network as it is.
"""

import hashlib
import json
import os
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

from bakeproof.core.errors import BakeproofError
from bakeproof.host.tools import apt, programs
from bakeproof.host.tools.state import exclusive, home, progress

_START_SECONDS = 120
_STOP_SECONDS = 60
# Cache that no image shares is trimmed to this, so repeated builds can't fill the disk.
_BUILD_CACHE = "20GB"
# The containerd image store takes four times the time and disk for these images.
_STORES: dict[str, dict[str, object]] = {
    "overlay2": {"storage-driver": "overlay2"},
    "containerd": {"features": {"containerd-snapshotter": True}},
}


def data_dir() -> Path:
    return home() / "engine"


def _run_dir() -> Path:
    # Not under home(): a socket's path must stay below 108 bytes.
    return Path("/run/bakeproof") / hashlib.sha256(os.fsencode(home())).hexdigest()[:8]


def socket_path() -> Path:
    return _run_dir() / "docker.sock"


def is_running() -> bool:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(30)
        try:
            connection.connect(str(socket_path()))
            connection.sendall(b"GET /_ping HTTP/1.0\r\n\r\n")
            return b" 200 " in connection.recv(64)
        except OSError:
            return False


def start() -> None:
    with exclusive("engine"):
        if is_running():
            return
        if apt.mirror() is None or os.geteuid() != 0:
            raise BakeproofError(
                "no Docker engine answers, and bakeproof can start its own only as root on Debian",
                fix="start Docker, or set DOCKER_HOST to an engine that you can use",
            )
        tree = daemon_tree()
        folders = [programs.ensure("runc").parent, tree / "usr/sbin", tree / "usr/bin"]
        progress("starting a private Docker engine (stop it with `bakeproof engine down`)")
        _stop()
        _run_dir().mkdir(parents=True, mode=0o700)
        log = home() / "engine.log"
        with log.open("w") as output:
            daemon = subprocess.Popen(
                [tree / "usr/sbin/dockerd", "--config-file", _write_settings(tree)],
                env={**os.environ, "PATH": ":".join([*map(str, folders), os.environ["PATH"]])},
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        deadline = time.monotonic() + _START_SECONDS
        while not is_running():
            if daemon.poll() is not None or time.monotonic() > deadline:
                daemon.terminate()
                last_line = "".join(log.read_text(errors="replace").splitlines()[-1:])
                raise BakeproofError(
                    f"the private engine didn't start: {last_line}", fix=f"see {log}"
                )
            time.sleep(0.2)


def stop() -> None:
    with exclusive("engine"):
        _stop()


def daemon_tree() -> Path:
    """Debian 14's Docker where it runs on this host, and else Debian 13's.

    Docker 26 to 27.1 hashes the whole image before each step that mounts a secret, which for
    the CUDA image takes minutes.
    """
    try:
        newer = programs.debian_tree("docker.io", "containerd", "tini-static", suite=apt.NEXT_SUITE)
        for program in ("usr/sbin/dockerd", "usr/bin/containerd"):
            subprocess.run([newer / program, "--version"], capture_output=True, check=True)
    except (BakeproofError, OSError, subprocess.CalledProcessError):
        progress(
            "Debian 14's Docker doesn't work here; taking Debian 13's, which builds more slowly"
        )
        return programs.debian_tree("docker.io", "containerd", "tini")
    return newer


def _write_settings(tree: Path) -> Path:
    run = _run_dir()
    settings = {
        "hosts": [f"unix://{socket_path()}"],
        "data-root": str(data_dir()),
        "exec-root": str(run),
        "pidfile": str(run / "docker.pid"),
        "init-path": str(tree / "usr/bin/tini-static"),
        **_store_settings(),
        "bridge": "none",
        "iptables": False,
        "ip6tables": False,
        "ip-forward": False,
        "ip-masq": False,
        "userland-proxy": False,
        "builder": {"gc": {"enabled": True, "defaultKeepStorage": _BUILD_CACHE}},
    }
    path = run / "daemon.json"
    path.write_text(json.dumps(settings))
    return path


def _store_settings() -> dict[str, object]:
    store = os.environ.get("BAKEPROOF_ENGINE_STORE") or "overlay2"
    if store not in _STORES:
        raise BakeproofError(f"BAKEPROOF_ENGINE_STORE is {store!r}", f"use {' or '.join(_STORES)}")
    return _STORES[store]


def _stop() -> None:
    """End the daemons, and clear what a killed engine left behind."""
    run = _run_dir()
    for pid_file in (run / "docker.pid", run / "containerd/containerd.pid"):
        if pid := _our_process(pid_file):
            os.kill(pid, signal.SIGTERM)
            deadline = time.monotonic() + _STOP_SECONDS
            while _our_process(pid_file):
                if time.monotonic() > deadline:
                    raise BakeproofError(f"the private engine (process {pid}) didn't stop")
                time.sleep(0.2)
    if run.exists():
        mounts = [line.split()[1] for line in Path("/proc/mounts").read_text().splitlines()]
        for mount in reversed(mounts):
            if Path(mount).is_relative_to(run) or Path(mount).is_relative_to(data_dir()):
                subprocess.run(["umount", "--lazy", mount], check=False)
        shutil.rmtree(run)


def _our_process(pid_file: Path) -> int | None:
    """The process that the file names, unless its number has since gone to another one."""
    try:
        pid = int(pid_file.read_text())
        command = Path(f"/proc/{pid}/cmdline").read_bytes()
    except (OSError, ValueError):
        return None
    return pid if os.fsencode(_run_dir()) in command else None
