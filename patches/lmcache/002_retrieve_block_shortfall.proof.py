"""No retrieve goes out with too few blocks: its request recomputes, and is never left waiting."""

from types import SimpleNamespace

from _engine import BLOCK, CHUNK, Engine, assert_completed, holds, prompt
from vllm.v1.request import RequestStatus

HIT = 3 * CHUNK


def allocate_for_less_than_the_hit(engine, name, missing_tokens):
    """The scheduler takes only a part of the hit, as it does when it rounds one down."""
    connector = engine.scheduler.connector
    real = connector.get_num_new_matched_tokens

    def matched(request, computed):
        tokens, is_async = real(request, computed)
        return (
            tokens - missing_tokens if tokens and request.request_id == name else tokens,
            is_async,
        )

    connector.get_num_new_matched_tokens = matched


def keep_blocks(engine, name, group, count):
    """The connector learns of just the first blocks of one group."""
    connector = engine.scheduler.connector
    real = connector.update_state_after_alloc

    def allocated(request, blocks, external_tokens):
        ids = [list(each) for each in blocks.get_block_ids()]
        if external_tokens and request.request_id == name:
            del ids[group][count:]
        real(request, SimpleNamespace(get_block_ids=lambda: tuple(ids)), external_tokens)

    connector.update_state_after_alloc = allocated


def run_beside_a_good_request(engine):
    short = engine.add("short", prompt(1), hit_chunks=3)
    loaded = engine.add("loaded", prompt(2), hit_chunks=3)
    engine.step()
    for sent in engine.server.retrieves:
        counts = [len(ids) for ids in sent.block_ids]
        message = f"a retrieve with too few blocks was sent: {counts} for {HIT} tokens"
        assert sent.id != "short", message
    engine.run()
    assert [sent.id for sent in engine.server.retrieves] == ["loaded"]
    assert engine.times_reported("short") == 1
    assert_completed(loaded)
    assert engine.computed["loaded"] == 202 - HIT
    return short


def a_short_allocation_is_recomputed(**options):
    engine = Engine(**options)
    allocate_for_less_than_the_hit(engine, "short", BLOCK)
    assert_completed(run_beside_a_good_request(engine))
    assert engine.computed["short"] == 202
    assert engine.server.freed == [("short", 0, HIT)], "the lookup's locks must be released"


def one_short_group_is_enough(group, count, **options):
    engine = Engine(**options)
    keep_blocks(engine, "short", group, count)
    assert_completed(run_beside_a_good_request(engine))
    assert engine.computed["short"] == 202


def a_shared_prefix_is_kept_and_its_other_reader_goes_on():
    engine = Engine()
    reader = engine.add("reader", prompt(1, CHUNK + 1), new_tokens=20)
    engine.step()
    allocate_for_less_than_the_hit(engine, "short", BLOCK)
    assert_completed(run_beside_a_good_request(engine), reader)
    assert engine.computed["short"] == 202 - CHUNK
    assert engine.computed["reader"] == CHUNK + 20
    assert engine.server.freed == [("short", 0, CHUNK), ("short", CHUNK, HIT)]


def under_the_fail_policy_just_that_request_ends():
    engine = Engine(policy="fail")
    allocate_for_less_than_the_hit(engine, "short", BLOCK)
    assert run_beside_a_good_request(engine).status == RequestStatus.FINISHED_ERROR
    assert "short" not in engine.computed


def a_prompt_that_is_all_hit_is_retrieved_as_before(**options):
    engine = Engine(**options)
    request = engine.add("exact", prompt(1, HIT), hit_chunks=3)
    engine.run()
    assert_completed(request)
    assert engine.computed["exact"] == 3


for options in ({}, {"lazy": True}, {"groups": 2}):
    holds(a_short_allocation_is_recomputed, **options)
    holds(a_prompt_that_is_all_hit_is_retrieved_as_before, **options)
holds(one_short_group_is_enough, 0, 0)
for group in (0, 1):
    holds(one_short_group_is_enough, group, HIT // BLOCK - 1, groups=2)
    holds(one_short_group_is_enough, group, 0, groups=2)
holds(a_shared_prefix_is_kept_and_its_other_reader_goes_on)
holds(under_the_fail_policy_just_that_request_ends)
