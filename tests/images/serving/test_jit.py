from support.serving import run_program


def test_flashinfer_compiles_and_links_as_an_arbitrary_user(docker, built_image):
    # With no GPU to ask, FlashInfer must be told what to compile for.
    options = ["--env=FLASHINFER_CUDA_ARCH_LIST=9.0a"]
    answer = run_program(docker, built_image("cuda"), "flashinfer_jit", options=options)
    assert answer["has_flashinfer"]
    assert not answer["built_before"]
    assert answer["owner"] == answer["user"] != 0
    assert "[libcudart.so.13]" in answer["dynamic_section"]
    # The link-time driver must stay out of the loader's reach, or it would hide the host's.
    assert "stubs" not in answer["dynamic_section"]
    assert not answer["driver_found"]
