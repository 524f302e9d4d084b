"""A MessageQueue's writer can't lose its port between probing and binding."""

import os
import socket
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import zmq
from _cases import PATIENCE_SECONDS, prove
from vllm.distributed.device_communicators.shm_broadcast import MessageQueue


def remote_writer(address="127.0.0.1"):
    return MessageQueue(n_reader=1, n_local_reader=0, connect_ip=address)


def assert_reader_is_reached(writer):
    reader = MessageQueue.create_from_handle(writer.export_handle(), rank=0)
    with ThreadPoolExecutor(1) as pool:
        writer_ready = pool.submit(writer.wait_until_ready)
        reader.wait_until_ready()
        writer_ready.result()
    writer.enqueue({"step": 7})
    assert reader.dequeue(timeout=PATIENCE_SECONDS) == {"step": 7}


def a_rival_cannot_take_the_port():
    real_bind = zmq.Socket.bind
    rival = socket.socket()

    def bind_just_after_the_rival(zmq_socket, address):
        port = address.rpartition(":")[2]
        if address.startswith("tcp://") and port not in ("0", "*") and not rival.getsockname()[1]:
            rival.bind(("127.0.0.1", int(port)))
            rival.listen()
        return real_bind(zmq_socket, address)

    with rival, mock.patch.object(zmq.Socket, "bind", bind_just_after_the_rival):
        try:
            writer = remote_writer()
        except zmq.ZMQError as error:
            if error.errno != zmq.EADDRINUSE:
                raise
            raise AssertionError(
                f"the port was taken between probing and binding: {error}"
            ) from None
    assert_reader_is_reached(writer)


def writers_that_share_vllm_port_each_reach_their_reader():
    os.environ["VLLM_PORT"] = "21000"
    with ThreadPoolExecutor(4) as pool:
        writers = list(pool.map(remote_writer, ["127.0.0.1"] * 4))
    for writer in writers:
        assert_reader_is_reached(writer)


def an_ipv6_reader_is_reached_where_there_is_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        print("not tried: this machine has no IPv6 loopback")
        return
    writer = remote_writer("::1")
    assert writer.export_handle().remote_subscribe_addr.startswith("tcp://[::1]:")
    assert_reader_is_reached(writer)


prove(
    a_rival_cannot_take_the_port,
    writers_that_share_vllm_port_each_reach_their_reader,
    an_ipv6_reader_is_reached_where_there_is_ipv6,
)
