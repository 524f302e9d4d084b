# A prefill/decode group on two NVIDIA GPUs that share one LMCache server. Decode loads the whole
# chunks that prefill has stored by then, and computes the rest. So does a failed load.
# PREFILL_GPU and DECODE_GPU choose the GPUs; common.yaml lists the other variables.
name: vllm-cuda-lmcache

x-server: &server
  extends: { file: common.yaml, service: cuda-server }
  network_mode: service:pod
  ipc: service:pod
  pid: service:pod

services:
  pod:
    extends: { file: common.yaml, service: pod }
    ipc: shareable
    shm_size: 32g

  lmcache:
    <<: *server
    environment:
      HEALTH_URL: http://127.0.0.1:8080/healthcheck
    command: >-
      lmcache server --host 127.0.0.1 --port 5555 --http-port 8080
      --l1-size-gb 20 --eviction-policy LRU

  prefill:
    <<: *server
    volumes: ["prefill-cache:/var/tmp"]
    depends_on:
      lmcache: { condition: service_healthy }
    environment:
      CUDA_VISIBLE_DEVICES: ${PREFILL_GPU:-0}
      HEALTH_URL: http://127.0.0.1:8100/health
    command: >-
      vllm serve /model --served-model-name model --host 127.0.0.1 --port 8100
      --kv-transfer-config '{"kv_connector": "LMCacheMPConnector", "kv_role": "kv_both",
      "kv_load_failure_policy": "recompute",
      "kv_connector_extra_config": {"lmcache.mp.server_urls": "tcp://127.0.0.1:5555"}}'

  decode:
    <<: *server
    volumes: ["decode-cache:/var/tmp"]
    depends_on:
      lmcache: { condition: service_healthy }
    environment:
      CUDA_VISIBLE_DEVICES: ${DECODE_GPU:-1}
      HEALTH_URL: http://127.0.0.1:8200/health
    command: >-
      vllm serve /model --served-model-name model --host 127.0.0.1 --port 8200
      --kv-transfer-config '{"kv_connector": "LMCacheMPConnector", "kv_role": "kv_both",
      "kv_load_failure_policy": "recompute",
      "kv_connector_extra_config": {"lmcache.mp.server_urls": "tcp://127.0.0.1:5555"}}'

  router:
    extends: { file: common.yaml, service: router }
    network_mode: service:pod
    depends_on:
      prefill: { condition: service_healthy }
      decode: { condition: service_healthy }
    command: >-
      vllm-router --host 0.0.0.0 --vllm-pd-disaggregation --kv-connector nixl
      --prefill http://127.0.0.1:8100 --decode http://127.0.0.1:8200

volumes:
  prefill-cache:
  decode-cache:
