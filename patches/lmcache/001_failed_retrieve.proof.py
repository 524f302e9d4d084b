"""A retrieve that fails or raises is reported once and recomputed, and the engine goes on."""

from _engine import (
    CHUNK,
    Engine,
    answered,
    assert_completed,
    holds,
    prompt,
    raises_in_query,
    raises_in_result,
)
from lmcache.v1.multiprocess.futures import MessagingFuture
from vllm.v1.request import RequestStatus


def returns_false():
    return answered(False)


def a_failed_retrieve_is_recomputed_beside_a_good_one(fault, **options):
    engine = Engine(**options)
    engine.server.retrieve_faults["failed"] = fault
    requests = [
        engine.add("failed", prompt(1), hit_chunks=3),
        engine.add("loaded", prompt(2), hit_chunks=3),
        engine.add("missed", prompt(3)),
    ]
    engine.run()
    assert_completed(*requests)
    assert engine.computed == {"failed": 202, "loaded": 202 - 3 * CHUNK, "missed": 202}
    assert engine.times_reported("failed") == engine.times_reported("loaded") == 1

    bad_blocks = [report.invalid_block_ids for report in engine.reports if report.invalid_block_ids]
    bad_requests = [report.failed_recving for report in engine.reports if report.failed_recving]
    (retrieve,) = [each for each in engine.server.retrieves if each.id == "failed"]
    if len(retrieve.block_ids) == 1:
        assert (bad_blocks, bad_requests) == ([set(retrieve.block_ids[0])], [])
    else:
        # With several groups vLLM takes request ids, and refuses block ids.
        assert (bad_blocks, bad_requests) == ([], [{"failed"}])

    # The model's own check shows that the prefix cache holds what was recomputed.
    again = engine.add("again", prompt(1))
    engine.run()
    assert_completed(again)
    assert engine.computed["again"] == 202 - 3 * CHUNK


def a_running_request_that_shares_some_of_the_blocks_goes_on():
    engine = Engine()
    reader = engine.add("reader", prompt(1, CHUNK // 2 + 1), new_tokens=10)
    engine.step()
    engine.server.retrieve_faults["failed"] = raises_in_query
    failed = engine.add("failed", prompt(1), hit_chunks=3)
    engine.run()
    assert_completed(reader, failed)


def a_slow_retrieve_is_still_waited_for(**options):
    engine, reply = Engine(**options), MessagingFuture()
    engine.server.retrieve_faults["slow"] = lambda: reply
    request = engine.add("slow", prompt(1), hit_chunks=3)
    for _ in range(5):
        engine.step()
    assert request.status == RequestStatus.WAITING_FOR_REMOTE_KVS
    assert not engine.times_reported("slow")
    reply.set_exception(ConnectionError("too late"))
    engine.run()
    assert_completed(request)


def under_the_fail_policy_just_that_request_ends():
    engine = Engine(policy="fail")
    engine.server.retrieve_faults["failed"] = raises_in_query
    failed = engine.add("failed", prompt(1), hit_chunks=3)
    loaded = engine.add("loaded", prompt(2), hit_chunks=3)
    engine.run()
    assert failed.status == RequestStatus.FINISHED_ERROR and "failed" not in engine.computed
    assert_completed(loaded)


def a_request_may_be_aborted_before_or_after_its_retrieve_fails(steps_before_abort):
    engine, reply = Engine(), MessagingFuture()
    engine.server.retrieve_faults["aborted"] = lambda: reply
    pool = engine.scheduler.kv_cache_manager.block_pool
    free_blocks = pool.get_num_free_blocks()
    engine.add("aborted", prompt(1), hit_chunks=3)
    other = engine.add("other", prompt(2), new_tokens=8)
    for step in range(6):
        if step == steps_before_abort:
            engine.scheduler.finish_requests("aborted", RequestStatus.FINISHED_ABORTED)
        if step == 2:
            assert "aborted" in engine.scheduler.requests, "freed while the server may write"
            reply.set_exception(ConnectionError("the server went away"))
        engine.step()
    engine.run()
    assert_completed(other)
    assert pool.get_num_free_blocks() == free_blocks


def a_store_that_raises_stops_nothing(fault):
    engine = Engine()
    engine.server.store_faults["stored"] = fault
    request = engine.add("stored", prompt(1))
    engine.run()
    assert_completed(request)


def a_lazy_store_that_raises_is_reported_as_failed(fault):
    adapter = Engine(lazy=True).worker.worker_adapter
    adapter.store_futures["stored"] = fault()
    adapter.get_finished_with_lazy_offload()
    assert adapter.get_completed_store_requests() == {"stored": 1}
    assert adapter.get_failed_store_requests() == {"stored"}


def a_preempted_request_tries_its_retrieve_once():
    engine = Engine()
    request = engine.add("preempted", prompt(1), new_tokens=10)
    engine.step()
    engine.step()
    engine.server.hit_chunks["preempted"] = 3
    engine.server.retrieve_faults["preempted"] = returns_false
    engine.scheduler.reset_prefix_cache(reset_running_requests=True)
    engine.run()
    assert request.num_preemptions == len(engine.server.retrieves) == 1
    assert_completed(request)


def resuming_from_a_local_prefix_stores_only_what_was_written():
    # Steps of 63 tokens end just short of a chunk, inside a block that is already allocated.
    engine = Engine(tokens_per_step=CHUNK - 1)
    engine.add("prefix", prompt(1, CHUNK + 1))
    engine.run()
    engine.server.retrieve_faults["failed"] = returns_false
    request = engine.add("failed", prompt(1, 400), hit_chunks=3)
    engine.run()
    assert_completed(request)
    assert engine.computed["failed"] == 402 - CHUNK


for fault in (raises_in_result, raises_in_query, returns_false):
    for options in ({}, {"lazy": True}, {"groups": 2}):
        holds(a_failed_retrieve_is_recomputed_beside_a_good_one, fault, **options)
    holds(a_store_that_raises_stops_nothing, fault)
    holds(a_lazy_store_that_raises_is_reported_as_failed, fault)
holds(a_running_request_that_shares_some_of_the_blocks_goes_on)
holds(a_slow_retrieve_is_still_waited_for)
holds(a_slow_retrieve_is_still_waited_for, lazy=True)
holds(under_the_fail_policy_just_that_request_ends)
for steps in (1, 2, 3, 4):
    holds(a_request_may_be_aborted_before_or_after_its_retrieve_fails, steps)
holds(a_preempted_request_tries_its_retrieve_once)
holds(resuming_from_a_local_prefix_stores_only_what_was_written)
