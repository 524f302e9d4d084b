from support.serving import run_program, try_program


def test_bytes_move_between_two_processes_over_tcp(docker, built_image):
    digests = run_program(docker, built_image("cuda"), "mooncake_transfer", stand_in_driver=True)
    assert digests["sent"] == digests["arrived"] == digests["read_back"] != digests["before"]


def test_put_and_get_through_the_master(docker, built_image):
    answer = run_program(docker, built_image("cuda"), "mooncake_store", "tcp", stand_in_driver=True)
    assert (answer["got"], answer["absent"]) == (answer["put"], 0)


def test_the_rehearsal_gets_as_far_as_asking_for_an_npu(docker, built_image):
    """The NPU build sets up its Ascend transport even for TCP, so the rest is in tests/device."""
    log = try_program(docker, built_image("cann-rehearsal"), "mooncake_store", "tcp").stderr
    assert "master_service.cpp" in log, "the client never reached the master"
    assert "install AscendDirectTransport" in log
    assert "Call acl failed" in log
