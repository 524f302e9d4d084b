"""DecodeBenchConnector fills just the requested blocks of each tensor in a layer's tuple."""

from types import SimpleNamespace

import torch
from _cases import prove
from vllm.config import CacheConfig, KVTransferConfig
from vllm.distributed.kv_transfer.kv_connector.v1 import KVConnectorRole
from vllm.distributed.kv_transfer.kv_connector.v1.decode_bench_connector import (
    DecodeBenchConnector,
    DecodeBenchConnectorMetadata,
)
from vllm.v1 import kv_cache_interface as kv

BLOCKS, BLOCK_SIZE = 8, 16
UNTOUCHED, MEAN = 7, 2.0

ATTENTION = kv.MLAAttentionSpec(
    block_size=BLOCK_SIZE, num_kv_heads=1, head_size=40, dtype=torch.bfloat16
)
MAMBA = kv.MambaSpec(block_size=BLOCK_SIZE, shapes=((3, 4), (5,)), dtypes=(torch.float32,) * 2)


def cache(*shape, dtype=torch.bfloat16):
    return torch.full(shape, UNTOUCHED, dtype=dtype)


def ascend_mla_layer(rows=BLOCKS, tokens=BLOCK_SIZE):
    """The latent and the rotary part, shaped as vllm-ascend's model runner shapes them."""
    return cache(rows, tokens, 1, 32), cache(rows, tokens, 1, 8)


def group_of(layer_name, spec):
    if hasattr(kv, "KVCacheGroupSpec"):
        return kv.KVCacheGroupSpec([layer_name], spec)
    # From 0.35 on, a group names the manager of its blocks.
    from vllm.v1.core import single_type_kv_cache_manager as managers

    manager = managers.MambaManager if spec is MAMBA else managers.FullAttentionManager
    return kv.KVCacheGroup(
        {layer_name: spec}, kv.ManagerConfig(manager, manager.Params()), BLOCK_SIZE
    )


def fill(*groups, std=0.0):
    """Loads one request. Each group is a spec, its one layer's cache, and the blocks asked for."""
    config = SimpleNamespace(
        cache_config=CacheConfig(block_size=BLOCK_SIZE),
        kv_transfer_config=KVTransferConfig(
            kv_connector="DecodeBenchConnector",
            kv_role="kv_both",
            kv_connector_extra_config={"fill_mean": MEAN, "fill_std": std},
        ),
    )
    specs, caches, block_ids = zip(*groups, strict=True)
    names = [f"layers.{index}" for index in range(len(groups))]
    layout = kv.KVCacheConfig(BLOCKS, [], list(map(group_of, names, specs)))
    connector = DecodeBenchConnector(config, KVConnectorRole.WORKER, layout)
    connector.register_kv_caches(dict(zip(names, caches, strict=True)))
    connector.bind_connector_metadata(DecodeBenchConnectorMetadata({"request": (block_ids, 32)}))
    connector.start_load_kv(None)


def assert_filled(tensor, rows, what):
    expected = torch.full_like(tensor, UNTOUCHED)
    expected[rows] = MEAN
    assert torch.equal(tensor, expected), f"{what}: asked for {rows}, changed {changed(tensor)}"


def changed(tensor):
    return [row for row, values in enumerate(tensor.float()) if (values != UNTOUCHED).any()]


def a_tuple_gets_just_the_requested_blocks():
    what = "a tuple of block-indexed tensors"
    for layer in (ascend_mla_layer(), list(ascend_mla_layer()), ascend_mla_layer()[:1]):
        try:
            fill((ATTENTION, layer, [2, 5]))
        except AttributeError as error:
            if "'tuple' object" not in str(error):
                raise
            raise AssertionError(f"{what} kills the engine: {error}") from None
        for tensor in layer:
            assert_filled(tensor, [2, 5], what)


def random_values_reach_the_same_blocks_whatever_the_dtype():
    layer = (*ascend_mla_layer(), cache(BLOCKS, BLOCK_SIZE, 1, 4, dtype=torch.int8))
    fill((ATTENTION, layer, [0, 7]), std=0.1)
    assert [changed(tensor) for tensor in layer] == [[0, 7]] * 3
    assert 0.05 < layer[0][7].float().std() < 0.2


def a_block_that_spans_two_kernel_blocks_is_filled_whole():
    layer = ascend_mla_layer(rows=2 * BLOCKS, tokens=BLOCK_SIZE // 2)
    fill((ATTENTION, layer, [1, 6]))
    for tensor in layer:
        assert_filled(tensor, [2, 3, 12, 13], "split blocks")


def blocks_beyond_the_cache_are_ignored():
    layer = ascend_mla_layer()
    fill((ATTENTION, layer, [BLOCKS]))
    fill((ATTENTION, layer, []))
    fill((ATTENTION, layer, [3, BLOCKS]))
    for tensor in layer:
        assert_filled(tensor, [3], "an id out of range")


def a_single_tensor_is_filled_as_before():
    constant, random = cache(BLOCKS, BLOCK_SIZE, 40), cache(BLOCKS, BLOCK_SIZE, 40)
    fill((ATTENTION, constant, [2, 5, BLOCKS]))
    assert_filled(constant, [2, 5], "a single tensor")
    fill((ATTENTION, random, [4]), std=0.1)
    assert changed(random) == [4] and 0.05 < random[4].float().std() < 0.2


def state_is_filled_whole_beside_a_tuple_that_takes_its_own_blocks():
    # The first tensor has as many rows as there are blocks: its shape must not decide.
    state = [cache(BLOCKS, 3, 4, dtype=torch.float32), cache(5, dtype=torch.float32)]
    layer = ascend_mla_layer()
    fill((MAMBA, state, [1]), (ATTENTION, layer, [4, 6]))
    for tensor in state:
        assert_filled(tensor, list(range(len(tensor))), "state")
    for tensor in layer:
        assert_filled(tensor, [4, 6], "the second group")


prove(
    a_tuple_gets_just_the_requested_blocks,
    random_values_reach_the_same_blocks_whatever_the_dtype,
    a_block_that_spans_two_kernel_blocks_is_filled_whole,
    blocks_beyond_the_cache_are_ignored,
    a_single_tensor_is_filled_as_before,
    state_is_filled_whole_beside_a_tuple_that_takes_its_own_blocks,
)
