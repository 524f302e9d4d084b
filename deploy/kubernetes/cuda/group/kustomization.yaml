# A prefill/decode group on two NVIDIA GPUs. Decode pulls the KV cache through NIXL.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../prefill, ../decode, ../../common/router]
