"""A request decodes to its end through the connector, also when it is preempted on the way."""

from _engine import CHUNK, Engine, assert_completed, holds, prompt


def a_prompt_that_takes_several_steps_is_stored_from_the_right_blocks():
    engine = Engine(tokens_per_step=CHUNK)
    request = engine.add("plain", prompt(1))
    try:
        engine.run()
    except AttributeError as error:
        if error.name != "resumed_req_ids":
            raise
        raise AssertionError(f"a request's second step kills the engine: {error}") from None
    assert_completed(request)
    assert engine.server.stored_chunks == [0, 1, 2]


def a_preempted_request_is_stored_from_its_new_blocks():
    engine = Engine(tokens_per_step=CHUNK)
    request = engine.add("preempted", prompt(1))
    engine.step()
    engine.step()
    engine.scheduler.reset_prefix_cache(reset_running_requests=True)
    engine.memory.clear()
    engine.run()
    assert_completed(request)
    assert engine.server.stored_chunks == [0, 1, 0, 1, 2]


holds(a_prompt_that_takes_several_steps_is_stored_from_the_right_blocks)
holds(a_preempted_request_is_stored_from_its_new_blocks)
