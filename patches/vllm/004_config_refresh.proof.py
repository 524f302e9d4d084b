"""A start survives a rewrite of config.json. A bad model still fails; a good one never waits."""

import contextlib
import os
import pickle
import shutil
import sys
import tempfile
import threading
from pathlib import Path

# The Hub library reads these when it is imported.
# ruff: noqa: E402
WORK = Path(tempfile.mkdtemp())
os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(WORK / "hub"))

from _cases import FORK, PATIENCE_SECONDS, Child, prove
from _model_folder import (
    CONFIG,
    JsonFile,
    configure,
    count_sleeps,
    start,
    write_mistral_model,
    write_model,
    write_tokenizer,
)
from transformers import PreTrainedTokenizerBase
from vllm.tokenizers import cached_tokenizer_from_config
from vllm.transformers_utils.config import (
    get_config,
    maybe_override_with_speculators,
    try_get_generation_config,
)
from vllm.transformers_utils.model_arch_config_convertor import ModelArchConfigConvertorBase
from vllm.transformers_utils.processor import get_processor

MODEL = WORK / "model"
FAULTS = (JsonFile.half_written, JsonFile.empty, JsonFile.missing, JsonFile.empty_object)


def outcome(call, *args, **kwargs):
    try:
        return call(*args, **kwargs)
    except AssertionError:
        raise
    except Exception as error:
        return error


def assert_survived(result, expected, what):
    assert result == expected, f"{what} did not survive the refresh: {result!r}"


def assert_recovers(file, read, faults=FAULTS):
    """Each read is the first of its process, and finds the file broken until it sleeps."""

    def read_during(fault):
        fault(file)
        count_sleeps(file.whole)
        return repr(outcome(read))

    expected = Child(lambda: repr(read())).result()
    for fault in faults:
        assert_survived(Child(read_during, fault).result(), expected, f"a {fault.__name__} read")
        file.whole()


def four_servers_start_while_the_file_is_rewritten():
    file = write_model(MODEL)
    # The writer takes its next step whenever all four are backing off.
    in_step = FORK.Barrier(5, timeout=PATIENCE_SECONDS)

    def back_off():
        with contextlib.suppress(threading.BrokenBarrierError):
            in_step.wait()
            in_step.wait()

    def server():
        count_sleeps(back_off)
        result = outcome(start, MODEL)
        if isinstance(result, Exception):
            in_step.abort()
        assert_survived(result, HEALTHY, "a server")

    file.half_written()
    servers = [Child(server) for _ in range(4)]
    with contextlib.suppress(threading.BrokenBarrierError):
        for step in (file.missing, file.empty, file.half_written, file.whole):
            in_step.wait()
            step()
            in_step.wait()
    for each in servers:
        each.result()


def a_refresh_may_begin_at_any_look_at_the_file():
    file = write_model(MODEL)

    def start_with_fault_at(moment, fault):
        looks, real_stat = 0, os.stat

        def look(path):
            nonlocal looks
            if str(path) == str(file.path):
                looks += 1
                if looks == moment:
                    fault(file)

        def stat(path, **options):
            look(path)
            return real_stat(path, **options)

        os.stat = stat
        sys.addaudithook(lambda event, args: event == "open" and look(args[0]))
        count_sleeps(file.whole)
        assert_survived(outcome(start, MODEL), HEALTHY, f"look {moment}, {fault.__name__},")
        return looks

    looks = Child(start_with_fault_at, None, JsonFile.whole).result()
    assert looks > 10, "the proof no longer sees the reads"
    for moment in range(1, looks + 1):
        for fault in (JsonFile.half_written, JsonFile.missing):
            Child(start_with_fault_at, moment, fault).result()
            file.whole()
    print(f"tried each of {looks} looks")


def reads_that_would_silently_take_a_default_wait_too():
    file = write_model(MODEL, qk_rope_head_dim=8)
    # An engine core is handed the configuration, and reads the file first for the tokenizer.
    handed = pickle.loads(Child(lambda: pickle.dumps(configure(MODEL))).result())
    assert_recovers(file, lambda: type(cached_tokenizer_from_config(handed)).__name__)
    assert_recovers(file, lambda: try_get_generation_config(str(MODEL), False).eos_token_id)

    speculators = {
        "verifier": {"name_or_path": "example/verifier"},
        "proposal_methods": [{"speculative_tokens": 3}],
    }
    draft = JsonFile(
        WORK / "draft/config.json",
        {
            "speculators_model_type": "eagle3",
            "speculators_config": speculators,
            "transformer_layer_config": CONFIG,
        },
    )
    assert_recovers(draft, lambda: maybe_override_with_speculators(f"{WORK}/draft", None, False))

    sampling = JsonFile(WORK / "sampled/generation_config.json", {"top_k": 3, "do_sample": True})
    write_model(WORK / "sampled")
    assert_recovers(
        sampling, lambda: try_get_generation_config(f"{WORK}/sampled", False).top_k, FAULTS[:2]
    )

    # Equal head sizes make the convertor ask the raw file for the true one.
    config = handed.hf_config
    config.qk_rope_head_dim = config.qk_nope_head_dim = 16
    convertor = ModelArchConfigConvertorBase(config, config)
    assert Child(convertor._get_qk_rope_head_dim).result() == 8
    assert_recovers(file, convertor._get_qk_rope_head_dim)


def a_processor_recovers():
    def load():
        return type(get_processor(str(MODEL), processor_cls=(PreTrainedTokenizerBase,))).__name__

    assert_recovers(write_model(MODEL), load, FAULTS[:2])


def a_model_in_mistral_format_recovers():
    file = write_mistral_model(WORK / "mistral")
    assert_recovers(file, lambda: get_config(WORK / "mistral", False).hidden_size)


def a_model_in_the_hub_cache_recovers():
    repository, commit = WORK / "hub/models--example--tiny", "a" * 40
    file = write_model(repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    assert_recovers(file, lambda: get_config("example/tiny", False).max_position_embeddings)


def a_file_that_stays_broken_gives_its_original_error_in_time():
    def rejected(fault, words):
        fault(write_model(MODEL))
        count_sleeps()
        error = outcome(start, MODEL)
        assert isinstance(error, OSError | ValueError) and words in str(error), repr(error)

    Child(rejected, JsonFile.missing, "Invalid repository ID or local directory").result()
    Child(rejected, JsonFile.empty, "is not a valid JSON file").result()
    Child(rejected, JsonFile.half_written, "is not a valid JSON file").result()
    Child(rejected, JsonFile.empty_object, "Should have a `model_type` key").result()


def an_unsupported_or_unknown_model_is_rejected_at_once():
    sleeps = count_sleeps()
    write_model(MODEL, model_type="unheard_of")
    assert "does not recognize this architecture" in str(outcome(start, MODEL))
    write_model(MODEL, architectures=["UnheardOf"])
    assert "are not supported" in str(outcome(start, MODEL, model_impl="vllm"))
    assert isinstance(outcome(get_config, "example/absent", False), ValueError)
    assert not sleeps, sleeps


def a_healthy_start_never_waits():
    sleeps = count_sleeps()
    write_model(MODEL)
    assert start(MODEL) == HEALTHY

    bare = WORK / "no-config"
    write_tokenizer(bare)
    start(MODEL, tokenizer=str(bare))
    start(bare, hf_config_path=str(MODEL))

    mistral = WORK / "mistral"
    write_mistral_model(mistral)
    maybe_override_with_speculators(str(mistral), None, False)
    assert get_config(mistral, False).hidden_size == 64
    assert not sleeps, sleeps


try:
    # This start also makes vLLM's late imports, once for all the children.
    write_model(WORK / "warm-up")
    HEALTHY = start(WORK / "warm-up")
    HEALTHY["config"]["_name_or_path"] = str(MODEL)
    prove(
        four_servers_start_while_the_file_is_rewritten,
        a_refresh_may_begin_at_any_look_at_the_file,
        reads_that_would_silently_take_a_default_wait_too,
        a_processor_recovers,
        a_model_in_mistral_format_recovers,
        a_model_in_the_hub_cache_recovers,
        a_file_that_stays_broken_gives_its_original_error_in_time,
        an_unsupported_or_unknown_model_is_rejected_at_once,
        a_healthy_start_never_waits,
    )
finally:
    shutil.rmtree(WORK)
