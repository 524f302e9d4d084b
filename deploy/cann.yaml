# A prefill/decode group on two Ascend NPUs (910b or A3: the 310p image has no Mooncake).
# PREFILL_NPU and DECODE_NPU choose them; common.yaml lists the other variables.
# Leave RUN_AS at UID 1000: HCCL fails for a UID that has no passwd entry.
#
# Ascend's Mooncake connector has no bootstrap server. It passes its address in each reply, which
# is the protocol that the router calls `nixl`.
name: vllm-cann

x-server: &server
  extends: { file: common.yaml, service: cann-server }
  network_mode: service:pod

services:
  pod:
    extends: { file: common.yaml, service: pod }

  prefill:
    <<: *server
    volumes: ["prefill-cache:/var/tmp"]
    devices: ["/dev/davinci${PREFILL_NPU:-0}"]
    environment:
      HEALTH_URL: http://127.0.0.1:8100/health
    command: >-
      vllm serve /model --served-model-name model --host 127.0.0.1 --port 8100
      --kv-transfer-config '{"kv_connector": "MooncakeConnectorV1", "kv_role": "kv_producer",
      "kv_port": 14100, "kv_connector_extra_config":
      {"prefill": {"tp_size": 1, "dp_size": 1}, "decode": {"tp_size": 1, "dp_size": 1}}}'

  decode:
    <<: *server
    volumes: ["decode-cache:/var/tmp"]
    devices: ["/dev/davinci${DECODE_NPU:-1}"]
    environment:
      HEALTH_URL: http://127.0.0.1:8200/health
    command: >-
      vllm serve /model --served-model-name model --host 127.0.0.1 --port 8200
      --kv-transfer-config '{"kv_connector": "MooncakeConnectorV1", "kv_role": "kv_consumer",
      "kv_port": 14200, "kv_connector_extra_config":
      {"prefill": {"tp_size": 1, "dp_size": 1}, "decode": {"tp_size": 1, "dp_size": 1}}}'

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
