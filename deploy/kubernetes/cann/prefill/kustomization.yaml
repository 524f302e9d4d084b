# The prefill server of ../group.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../server]
nameSuffix: -prefill
labels:
  - pairs: { app.kubernetes.io/component: prefill }
    includeSelectors: true
patches:
  - target: { kind: Deployment }
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: >-
          --kv-transfer-config={"kv_connector": "MooncakeConnectorV1", "kv_role": "kv_producer",
          "kv_port": 14100, "kv_connector_extra_config":
          {"prefill": {"tp_size": 1, "dp_size": 1}, "decode": {"tp_size": 1, "dp_size": 1}}}
transformers: [../../doctor]
