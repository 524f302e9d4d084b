# A prefill/decode group on a CPU, for trials. The KV cache moves through a shared folder.
# `make demo` runs it; common.yaml lists the variables.
name: vllm-cpu

x-server: &server
  extends: { file: common.yaml, service: server }
  network_mode: service:pod

x-environment: &environment
  OMP_NUM_THREADS: ${THREADS:-1}
  VLLM_CPU_KVCACHE_SPACE: "1"
  VLLM_CPU_OMP_THREADS_BIND: nobind

services:
  pod:
    extends: { file: common.yaml, service: pod }

  prefill:
    <<: *server
    volumes: ["kv:/kv", "prefill-cache:/var/tmp"]
    environment:
      <<: *environment
      HEALTH_URL: http://127.0.0.1:8100/health
    command: >-
      vllm serve /model --served-model-name model --host 127.0.0.1 --port 8100
      --enforce-eager --dtype float32 --max-model-len 512 --gpu-memory-utilization 0.1
      --kv-transfer-config '{"kv_connector": "ExampleConnector", "kv_role": "kv_producer",
      "kv_connector_extra_config": {"shared_storage_path": "/kv"}}'

  decode:
    <<: *server
    volumes: ["kv:/kv", "decode-cache:/var/tmp"]
    environment:
      <<: *environment
      HEALTH_URL: http://127.0.0.1:8200/health
    command: >-
      vllm serve /model --served-model-name model --host 127.0.0.1 --port 8200
      --enforce-eager --dtype float32 --max-model-len 512 --gpu-memory-utilization 0.1
      --kv-transfer-config '{"kv_connector": "ExampleConnector", "kv_role": "kv_consumer",
      "kv_connector_extra_config": {"shared_storage_path": "/kv"}}'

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
  # Nothing is ever evicted from it, so it fills up in a long trial.
  kv:
    driver_opts: { type: tmpfs, device: tmpfs, o: "mode=1777,size=2g" }
