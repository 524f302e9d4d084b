# The decode server of ../group.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../server]
nameSuffix: -decode
labels:
  - pairs: { app.kubernetes.io/component: decode }
    includeSelectors: true
patches:
  - target: { kind: Deployment }
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: '--kv-transfer-config={"kv_connector": "NixlConnector", "kv_role": "kv_consumer"}'
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value:
          name: VLLM_NIXL_SIDE_CHANNEL_HOST
          valueFrom: { fieldRef: { fieldPath: status.podIP } }
transformers: [../../doctor]
