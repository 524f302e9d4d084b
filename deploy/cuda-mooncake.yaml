# A prefill/decode group on two NVIDIA GPUs. Prefill pushes the KV cache through Mooncake, over TCP.
# PREFILL_GPU and DECODE_GPU choose them; common.yaml lists the other variables.
name: vllm-cuda-mooncake

x-server: &server
  extends: { file: common.yaml, service: cuda-server }
  network_mode: service:pod
  ipc: service:pod
  pid: service:pod

services:
  pod:
    extends: { file: common.yaml, service: pod }
    ipc: shareable
    shm_size: 8g

  prefill:
    <<: *server
    volumes: ["prefill-cache:/var/tmp"]
    environment:
      CUDA_VISIBLE_DEVICES: ${PREFILL_GPU:-0}
      HEALTH_URL: http://127.0.0.1:8100/health
      VLLM_MOONCAKE_BOOTSTRAP_PORT: "8998"
    command: >-
      vllm serve /model --served-model-name model --host 127.0.0.1 --port 8100
      --kv-transfer-config '{"kv_connector": "MooncakeConnector", "kv_role": "kv_producer",
      "kv_connector_extra_config": {"mooncake_protocol": "tcp"}}'

  decode:
    <<: *server
    volumes: ["decode-cache:/var/tmp"]
    environment:
      CUDA_VISIBLE_DEVICES: ${DECODE_GPU:-1}
      HEALTH_URL: http://127.0.0.1:8200/health
    command: >-
      vllm serve /model --served-model-name model --host 127.0.0.1 --port 8200
      --kv-transfer-config '{"kv_connector": "MooncakeConnector", "kv_role": "kv_consumer",
      "kv_connector_extra_config": {"mooncake_protocol": "tcp"}}'

  router:
    extends: { file: common.yaml, service: router }
    network_mode: service:pod
    depends_on:
      prefill: { condition: service_healthy }
      decode: { condition: service_healthy }
    command: >-
      vllm-router --host 0.0.0.0 --vllm-pd-disaggregation --kv-connector mooncake
      --prefill http://127.0.0.1:8100 8998 --decode http://127.0.0.1:8200

volumes:
  prefill-cache:
  decode-cache:
