# A prefill/decode group on two Ascend NPUs (910b or A3: the 310p image has no Mooncake).
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../prefill, ../decode, ../../common/router]
