import hashlib

from bakeproof.host.diff.layers import Layer, match_history, pull_between

EMPTY = "sha256:" + hashlib.sha256(bytes(1024)).hexdigest()


def test_steps_that_made_no_layer_are_skipped():
    steps = [
        (500, "ADD rootfs.tar /"),
        (0, "ENV A=1"),
        (0, "RUN rm /big"),
        (0, "WORKDIR /"),
        (0, "RUN true"),
        (7, "COPY x /x"),
        (0, "CMD x"),
    ]
    assert match_history(["base", "removal", EMPTY, "x"], steps) == (
        Layer("base", 500, "ADD rootfs.tar /"),
        Layer("removal", 0, "RUN rm /big"),
        Layer(EMPTY, 0, "RUN true"),
        Layer("x", 7, "COPY x /x"),
    )


def test_an_image_with_no_layers():
    assert match_history([], [(0, "LABEL a=b")]) == ()


def test_a_changed_middle_layer_costs_containerd_less_than_the_classic_store():
    base, old, new, top = (
        Layer(n, size, "") for n, size in zip("abcd", (100, 5, 6, 40), strict=True)
    )
    pull = pull_between([base, old, top], [base, new, top, new])
    assert (pull.new_bytes, pull.restacked_bytes, pull.total_bytes) == (6, 52, 152)
    same = pull_between([base, top], [base, top])
    assert (same.new_bytes, same.restacked_bytes) == (0, 0)
