# One server on an Ascend NPU. It keeps the image's ENTRYPOINT, which sets up the toolkit.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../common/server]
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: llm-server
      spec:
        template:
          spec:
            securityContext:
              # The driver's device nodes belong to it.
              supplementalGroups: [1000]
            containers:
              - name: server
                resources:
                  limits: { huawei.com/Ascend910: 1 }
transformers: [../../doctor]
