"""With VLLM_PORT set, no port is handed out twice, each can be bound, and the search ends."""

import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

from _cases import FORK, PATIENCE_SECONDS, Child, prove
from vllm.utils.network_utils import get_open_port, get_open_ports_list


def bound(port):
    holder = socket.socket()
    holder.bind(("127.0.0.1", port))
    return holder


def first_of_free_run(length):
    """Below the ephemeral range, so that no outgoing connection takes one meanwhile."""
    for first in range(21000, 32000, length):
        try:
            for port in range(first, first + length):
                bound(port).close()
        except OSError:
            continue
        return first
    raise RuntimeError("this machine has no run of free ports")


def assert_distinct(ports):
    assert len(set(ports)) == len(ports), f"a port was handed out twice: {sorted(ports)}"


def one_process_gets_ports_in_order():
    ports = [get_open_port() for _ in range(4)]
    assert_distinct(ports)
    assert ports == list(range(FIRST, FIRST + 4)), ports


def lists_and_single_ports_never_overlap():
    assert_distinct([*get_open_ports_list(5), get_open_port(), *get_open_ports_list(5)])


def threads_get_distinct_ports():
    with ThreadPoolExecutor(8) as pool:
        assert_distinct(list(pool.map(lambda _: get_open_port(), range(64))))


def processes_that_start_together_get_distinct_ports_and_bind_them():
    together = FORK.Barrier(8, timeout=PATIENCE_SECONDS)

    def start():
        together.wait()
        unbound = [get_open_port() for _ in range(4)]
        # These are bound at once, while the others are still searching.
        holders = [bound(get_open_port()) for _ in range(4)]
        together.wait()
        return unbound + [holder.getsockname()[1] for holder in holders]

    children = [Child(start) for _ in range(8)]
    assert_distinct([port for child in children for port in child.result()])


def a_worker_can_bind_the_port_that_its_parent_got():
    port = get_open_port()
    Child(lambda: bound(port).close()).result()
    assert_distinct([port, Child(get_open_port).result()])


def a_killed_process_gives_its_ports_back():
    has_port = FORK.Event()

    def serve():
        get_open_port()
        has_port.set()
        signal.pause()

    server = Child(serve)
    try:
        assert has_port.wait(PATIENCE_SECONDS)
    finally:
        server.kill()
    assert get_open_port() == FIRST, "a restart must get the same port again"


def a_busy_port_is_passed_over_until_it_is_free():
    with bound(FIRST):
        assert get_open_port() == FIRST + 1
    assert get_open_port() == FIRST


def the_search_leaves_the_reserved_data_parallel_range():
    os.environ["VLLM_DP_MASTER_PORT"] = str(FIRST)
    ports = [get_open_port() for _ in range(12)]
    assert ports == list(range(FIRST + 10, FIRST + 22)), ports


def the_search_ends_at_the_last_port():
    os.environ["VLLM_PORT"] = "65533"
    for reserved in ("65530", "1024"):
        os.environ["VLLM_DP_MASTER_PORT"] = reserved
        try:
            ports = [get_open_port() for _ in range(4)]
        except RuntimeError as error:
            assert "Could not find open port" in str(error), error
        else:
            raise AssertionError(f"four ports came out of a range of three: {ports}")


def without_vllm_port_the_kernel_picks_and_nothing_is_held():
    del os.environ["VLLM_PORT"]
    descriptors = os.listdir("/proc/self/fd")
    bound(get_open_port()).close()
    assert_distinct(get_open_ports_list(5))
    assert os.listdir("/proc/self/fd") == descriptors


FIRST = first_of_free_run(100)
os.environ["VLLM_PORT"] = str(FIRST)
os.environ.pop("VLLM_DP_MASTER_PORT", None)
prove(
    one_process_gets_ports_in_order,
    lists_and_single_ports_never_overlap,
    threads_get_distinct_ports,
    processes_that_start_together_get_distinct_ports_and_bind_them,
    a_worker_can_bind_the_port_that_its_parent_got,
    a_killed_process_gives_its_ports_back,
    a_busy_port_is_passed_over_until_it_is_free,
    the_search_leaves_the_reserved_data_parallel_range,
    the_search_ends_at_the_last_port,
    without_vllm_port_the_kernel_picks_and_nothing_is_held,
)
