# What the servers of every backend share. It asks for no device.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, service.yaml]
labels:
  - pairs: { app.kubernetes.io/name: vllm, app.kubernetes.io/component: server }
    includeSelectors: true
