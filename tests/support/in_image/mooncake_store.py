"""Puts a value in one process and gets it in another, through a real mooncake_master.

Takes the transport: `tcp`, or `ascend`, which needs an NPU.
"""

import hashlib
import importlib.resources
import json
import multiprocessing
import os
import socket
import subprocess
import sys
import time

PORT = 50051
MIB = 1 << 20


def connect(segment_size):
    from mooncake.store import MooncakeDistributedStore

    transport = sys.argv[1]
    if transport == "ascend":
        import torch_npu

        torch_npu.npu.set_device(0)
    store = MooncakeDistributedStore()
    master = f"127.0.0.1:{PORT}"
    status = store.setup("127.0.0.1", "P2PHANDSHAKE", segment_size, 16 * MIB, transport, "", master)
    assert status == 0, "Mooncake's client did not start"
    return store


def reader(pipe):
    # It lends no memory, so the value has to come from the other process.
    store = connect(segment_size=0)
    pipe.send({"got": hashlib.sha256(store.get("key")).hexdigest(), "absent": len(store.get("no"))})
    store.close()


def main():
    # The NPU wheel's launcher changes the mode of this file first, which only root may do.
    program = importlib.resources.files("mooncake") / "mooncake_master"
    master = subprocess.Popen([program, f"--rpc_port={PORT}"], stdout=sys.stderr)
    while socket.socket().connect_ex(("127.0.0.1", PORT)):
        assert master.poll() is None, "mooncake_master stopped"
        time.sleep(0.2)

    store, value = connect(segment_size=64 * MIB), os.urandom(MIB)
    assert store.put("key", value) == 0
    pipe, far_end = multiprocessing.Pipe()
    peer = multiprocessing.get_context("spawn").Process(target=reader, args=(far_end,))
    peer.start()
    far_end.close()
    answer = pipe.recv()
    peer.join()
    store.close()
    print(json.dumps({"put": hashlib.sha256(value).hexdigest(), **answer}))


if __name__ == "__main__":
    main()
