"""Writes random bytes into another process over Mooncake's TCP transport, and reads them back."""

import ctypes
import hashlib
import json
import multiprocessing
import os

SIZE = 1 << 20


def start():
    from mooncake.engine import TransferEngine

    engine = TransferEngine()
    assert engine.initialize("127.0.0.1", "P2PHANDSHAKE", "tcp", "") == 0
    buffer = ctypes.create_string_buffer(SIZE)
    assert engine.register_memory(ctypes.addressof(buffer), SIZE) == 0
    return engine, buffer


def digest(buffer):
    return hashlib.sha256(buffer.raw).hexdigest()


def target(pipe):
    engine, buffer = start()
    pipe.send((f"127.0.0.1:{engine.get_rpc_port()}", ctypes.addressof(buffer), digest(buffer)))
    pipe.recv()
    pipe.send(digest(buffer))


def main():
    pipe, far_end = multiprocessing.Pipe()
    peer = multiprocessing.get_context("spawn").Process(target=target, args=(far_end,))
    peer.start()
    far_end.close()
    engine, buffer = start()
    segment, remote, before = pipe.recv()

    buffer.raw = os.urandom(SIZE)
    sent = digest(buffer)
    assert engine.transfer_sync_write(segment, ctypes.addressof(buffer), remote, SIZE) == 0
    buffer.raw = bytes(SIZE)
    assert engine.transfer_sync_read(segment, ctypes.addressof(buffer), remote, SIZE) == 0
    pipe.send("done")
    digests = {"before": before, "sent": sent, "arrived": pipe.recv(), "read_back": digest(buffer)}
    peer.join()
    print(json.dumps(digests))


if __name__ == "__main__":
    main()
