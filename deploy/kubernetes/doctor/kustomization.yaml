# Name this folder under `transformers` in an overlay that changes a server. It runs after the
# overlay's patches, so that the doctor examines what will really start.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [copy.yaml]
