"""vLLM's real scheduler and LMCache's real connector, with no GPU and no LMCache server.

Two things are stand-ins. The server answers at once, and fails where a proof says so. The model
writes each token's id into its cache slot, and asserts that every slot it attends to holds the
right one: decoding over a block that was never written fails the proof.
"""

import json
import tempfile
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import torch
from lmcache.integration.vllm import vllm_multi_process_adapter as adapter
from lmcache.v1.multiprocess.futures import DeviceMessagingFuture, MessagingFuture
from lmcache.v1.multiprocess.token_codec import unpack_token_ids
from vllm import ModelRegistry, SamplingParams
from vllm import config as configs
from vllm.distributed.kv_transfer.kv_connector.factory import KVConnectorFactory
from vllm.distributed.kv_transfer.kv_connector.v1 import KVConnectorRole
from vllm.platforms import current_platform
from vllm.utils.hashing import sha256
from vllm.v1 import kv_cache_interface as kv
from vllm.v1.core.kv_cache_utils import get_request_block_hasher, init_none_hash
from vllm.v1.core.sched.scheduler import Scheduler
from vllm.v1.outputs import KVConnectorOutput, ModelRunnerOutput
from vllm.v1.request import Request
from vllm.v1.structured_output import StructuredOutputManager

BLOCK, CHUNK = 16, 64


def answered(value):
    future = MessagingFuture()
    future.set_result(value)
    return future


def raises_in_result():
    future = MessagingFuture()
    future.set_exception(ConnectionError("the server went away"))
    return future


def raises_in_query():
    """As on a GPU, where query() unpacks the server's reply."""
    return DeviceMessagingFuture(raises_in_result(), device="cpu", event_backend=object())


class Server:
    """Plays the request client and the transfer context. What it knows is by request id."""

    def __init__(self, memory):
        self.memory = memory
        self.hit_chunks = {}
        self.retrieve_faults = {}
        self.store_faults = {}
        self.retrieves = []
        self.stored_chunks = []
        self.freed = []

    def __getattr__(self, name):
        return lambda *args, **kwargs: answered(True)

    def negotiate_chunk_size(self, alignment):
        return answered(CHUNK)

    def get_experimental(self):
        return answered([])

    def query_prefetch_status(self, request_id):
        return answered(self.hit_chunks.get(request_id, 0))

    def free_lookup_locks(self, key, *args):
        self.freed.append((key.request_id, key.start, key.end))

    def submit_retrieve(self, request_id, key, caches, block_ids, *args, skip_first_n_tokens):
        self.retrieves.append(SimpleNamespace(id=request_id, key=key, block_ids=block_ids))
        if request_id in self.retrieve_faults:
            return self.retrieve_faults[request_id]()
        tokens = unpack_token_ids(key.token_bytes)[key.start : key.end]
        for blocks in block_ids:
            self.memory.update(list(zip(slots(blocks), tokens, strict=False))[skip_first_n_tokens:])
        return answered(True)

    def submit_store(self, request_id, key, caches, block_ids, *args):
        tokens = unpack_token_ids(key.token_bytes)[key.start : key.end]
        held = [self.memory.get(slot) for slot in slots(block_ids[0])]
        assert held == tokens, f"{request_id} stored tokens that were never written"
        self.stored_chunks += range(key.start // CHUNK, key.end // CHUNK)
        return self.store_faults.get(request_id, lambda: answered(True))()


def slots(blocks):
    return [(block, offset) for block in blocks for offset in range(BLOCK)]


class TinyModel(torch.nn.Module):
    """Registered as a class, so that vLLM starts no process to inspect a real one."""

    def __init__(self, vllm_config, prefix=""): ...
    def embed_input_ids(self, input_ids): ...
    def forward(self, input_ids, positions): ...
    def compute_logits(self, hidden_states): ...


def model_config():
    ModelRegistry.register_model("TinyModel", TinyModel)
    with tempfile.TemporaryDirectory() as folder:
        config = {"model_type": "llama", "architectures": ["TinyModel"], "dtype": "bfloat16"}
        Path(folder, "config.json").write_text(json.dumps(config))
        return configs.ModelConfig(folder, skip_tokenizer_init=True, max_model_len=1024)


# No model runs, so the platform has no say: the CPU's would ask for its own Triton.
type(current_platform).check_and_update_config = classmethod(lambda cls, config: None)
MODEL = model_config()
init_none_hash(sha256)


class Engine:
    def __init__(self, *, groups=1, lazy=False, policy="recompute", tokens_per_step=1024):
        self.memory = {}
        self.server = Server(self.memory)
        self.computed = {}
        self.reports = []
        config = configs.VllmConfig(
            model_config=MODEL,
            device_config=configs.DeviceConfig("cpu"),
            cache_config=configs.CacheConfig(block_size=BLOCK, enable_prefix_caching=True),
            scheduler_config=configs.SchedulerConfig(
                max_model_len=1024,
                is_encoder_decoder=False,
                max_num_seqs=8,
                max_num_batched_tokens=tokens_per_step,
                async_scheduling=False,
            ),
            kv_transfer_config=configs.KVTransferConfig(
                kv_connector="LMCacheMPConnector",
                kv_role="kv_both",
                kv_load_failure_policy=policy,
                kv_connector_extra_config={"lmcache.mp.lazy_offload": lazy},
            ),
        )
        config.cache_config.num_gpu_blocks = 256
        shape = {"block_size": BLOCK, "num_kv_heads": 1, "head_size": 8, "dtype": torch.bfloat16}
        specs = [kv.FullAttentionSpec(**shape), kv.SlidingWindowSpec(**shape, sliding_window=1024)]
        layout = kv.KVCacheConfig(
            256, [], [kv.KVCacheGroupSpec([f"layers.{n}"], specs[n]) for n in range(groups)]
        )
        with mock.patch.object(adapter.RequestClientFactory, "create", return_value=self.server):
            self.scheduler = Scheduler(config, layout, StructuredOutputManager(config), BLOCK)
            self.worker = KVConnectorFactory.create_connector(
                config, KVConnectorRole.WORKER, layout
            )
        if not type(self.worker).__module__.startswith("lmcache."):
            raise RuntimeError("vLLM took its own copy of the connector, not LMCache's")
        self.worker.worker_adapter.transfer_ctx = self.server
        self.worker.worker_adapter.engine_group_infos = [
            SimpleNamespace(engine_group_id=group) for group in range(groups)
        ]

    def add(self, name, prompt, *, hit_chunks=0, new_tokens=3):
        self.server.hit_chunks[name] = hit_chunks
        sampling = SamplingParams(max_tokens=new_tokens, ignore_eos=True)
        hasher = get_request_block_hasher(BLOCK, sha256)
        request = Request(name, list(prompt), sampling, None, block_hasher=hasher)
        self.scheduler.add_request(request)
        return request

    def run(self):
        for _ in range(100):
            if not self.scheduler.has_requests():
                return
            self.step()
        states = {name: str(request.status) for name, request in self.scheduler.requests.items()}
        raise AssertionError(f"left waiting: {states}")

    def step(self):
        """Calls the connector in the order that vLLM's model runner does."""
        plan = self.scheduler.schedule()
        self.worker.bind_connector_metadata(plan.kv_connector_metadata)
        sampled = [self._forward(name, count) for name, count in plan.num_scheduled_tokens.items()]
        self.worker.start_load_kv(None)
        self.worker.wait_for_save()
        try:
            results = self.worker.get_transfer_results(plan.finished_req_ids)
        except ConnectionError as error:
            raise AssertionError(f"{error!r} escaped from get_finished") from None
        report = KVConnectorOutput(
            finished_sending=results.finished_sending,
            finished_recving=results.finished_recving,
            failed_recving=results.failed_recving,
            invalid_block_ids=self.worker.get_block_ids_with_load_errors(),
            kv_connector_worker_meta=self.worker.build_connector_worker_meta(),
        )
        self.worker.clear_connector_metadata()
        self.reports.append(report)
        output = ModelRunnerOutput(
            req_ids=list(plan.num_scheduled_tokens),
            sampled_token_ids=sampled,
            kv_connector_output=report,
        )
        self.scheduler.update_from_output(plan, output)

    def _forward(self, name, count):
        request = self.scheduler.requests[name]
        tokens = list(request.all_token_ids[: request.num_computed_tokens])
        self.computed[name] = self.computed.get(name, 0) + count
        for blocks in self.scheduler.kv_cache_manager.get_block_ids(name):
            own = slots(blocks)[: len(tokens)]
            self.memory.update(zip(own[-count:], tokens[-count:], strict=True))
            held = [self.memory.get(slot) for slot in own]
            assert held == tokens, f"{name} read blocks that were never written"
        return [7] if len(tokens) == request.num_tokens else []

    def times_reported(self, name):
        return sum(name in report.finished_recving for report in self.reports)


def prompt(seed, length=200):
    return range(seed * 1000, seed * 1000 + length)


def assert_completed(*requests):
    for request in requests:
        done = request.num_output_tokens == request.max_tokens
        assert done, f"{request.request_id} ended as {request.status}"


def holds(case, *args, **kwargs):
    case(*args, **kwargs)
    given = [getattr(arg, "__name__", arg) for arg in args]
    print("holds:", case.__name__.replace("_", " "), *given, kwargs or "", flush=True)
