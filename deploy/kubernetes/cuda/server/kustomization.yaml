# One server on an NVIDIA GPU.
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
            tolerations:
              - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
            containers:
              - name: server
                # In place of the image's ENTRYPOINT: env runs the arguments as they are.
                command: [env]
                resources:
                  limits: { nvidia.com/gpu: 1 }
transformers: [../../doctor]
