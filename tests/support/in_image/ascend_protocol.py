"""Sends a request through the real router to the scheduler half of Ascend's Mooncake connector.

Takes the services of the CANN recipe. Each server is an HTTP front on vLLM's own scheduler, built
from the recipe's flags. Only the model's steps and the connector's worker half, which need an NPU,
are left out.
"""

import itertools
import json
import subprocess
import sys
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import torch
from vllm import SamplingParams
from vllm.config import CacheConfig, KVTransferConfig, ModelConfig, VllmConfig
from vllm.plugins import load_general_plugins
from vllm.v1.core.sched.scheduler import Scheduler
from vllm.v1.kv_cache_interface import FullAttentionSpec, KVCacheConfig, KVCacheGroupSpec
from vllm.v1.outputs import ModelRunnerOutput
from vllm.v1.request import Request
from vllm.v1.structured_output import StructuredOutputManager

BLOCK, PROMPT_TOKENS = 128, 300
request_numbers = itertools.count()


def flag(command, name):
    return command[command.index(name) + 1]


def make_scheduler(command):
    config = VllmConfig(
        model_config=ModelConfig(
            "/model", skip_tokenizer_init=True, max_model_len=512, enforce_eager=True
        ),
        cache_config=CacheConfig(block_size=BLOCK, enable_prefix_caching=False),
        kv_transfer_config=KVTransferConfig(**json.loads(flag(command, "--kv-transfer-config"))),
    )
    config.cache_config.num_gpu_blocks = 64
    spec = FullAttentionSpec(block_size=BLOCK, num_kv_heads=1, head_size=8, dtype=torch.float16)
    cache = KVCacheConfig(64, [], [KVCacheGroupSpec(["layer"], spec)])
    return Scheduler(config, cache, StructuredOutputManager(config), block_size=BLOCK)


def schedule(scheduler, body):
    params = SamplingParams(
        max_tokens=body["max_tokens"],
        extra_args={"kv_transfer_params": body.get("kv_transfer_params")},
    )
    request = Request(f"request-{next(request_numbers)}", body["prompt"], params, None)
    scheduler.add_request(request)
    return request, scheduler.schedule()


def prefill(scheduler, body, seen):
    request, step = schedule(scheduler, body)
    name = request.request_id
    (blocks,) = scheduler.kv_cache_manager.get_block_ids(name)
    seen["prefill"] = {"request": name, "blocks": blocks}
    sampled = ModelRunnerOutput([name], {name: 0}, [[7]])
    (output,) = scheduler.update_from_output(step, sampled)[0].outputs
    return {"kv_transfer_params": output.kv_transfer_params}


def decode(scheduler, body, seen):
    request, step = schedule(scheduler, body)
    seen["decode"] = {"status": request.status.name}
    if pull := step.kv_connector_metadata.requests.get(request.request_id):
        seen["decode"] |= {
            "request": pull.remote_request_id,
            "blocks": pull.remote_block_ids[0],
            "port": pull.remote_port,
            "tokens": pull.num_external_tokens,
        }
    return {}


def serve(command, step, seen):
    scheduler = make_scheduler(command)
    # The worker half reads the sizes in the extra config before it touches a device.
    worker = sys.modules[type(scheduler.connector).__module__].MooncakeConnectorWorker
    worker._get_prefill_decode_size(object.__new__(worker), scheduler.vllm_config)

    class Handler(BaseHTTPRequestHandler):
        def reply(self, status, body):
            content = json.dumps(body).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        def do_GET(self):
            self.reply(200 if self.path == "/health" else 404, {})

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.reply(200, {"choices": [{"text": ""}], **step(scheduler, body, seen)})

    server = ThreadingHTTPServer(("127.0.0.1", int(flag(command, "--port"))), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()


def send_through(router_command):
    router = subprocess.Popen(router_command, stdout=sys.stderr)
    body = {"model": "model", "prompt": list(range(PROMPT_TOKENS)), "max_tokens": 16}
    headers = {"Content-Type": "application/json"}
    try:
        while not healthy():
            assert router.poll() is None, "the router stopped"
            time.sleep(0.3)
        url = "http://127.0.0.1:30000/v1/completions"
        urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers))
    finally:
        router.kill()
        router.wait()


def healthy():
    try:
        return urllib.request.urlopen("http://127.0.0.1:30000/health").status == 200
    except OSError:
        return False


def main(commands):
    load_general_plugins()
    seen = {}
    serve(commands["prefill"], prefill, seen)
    serve(commands["decode"], decode, seen)
    send_through(commands["router"])
    print(json.dumps(seen))


main(json.loads(sys.argv[1]))
