# Mounts the driver from the node, where no Ascend container runtime does. Pod Security admits
# hostPath volumes only at its `privileged` level.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: { kind: Deployment, labelSelector: "app.kubernetes.io/component!=router" }
    patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: any
      spec:
        template:
          spec:
            initContainers:
              - name: doctor
                volumeMounts:
                  - { name: driver, mountPath: /usr/local/Ascend/driver, readOnly: true }
                  - { name: dcmi, mountPath: /usr/local/dcmi, readOnly: true }
                  - { name: npu-smi, mountPath: /usr/local/bin/npu-smi, readOnly: true }
                  - { name: install-info, mountPath: /etc/ascend_install.info, readOnly: true }
                  - { name: hccn, mountPath: /etc/hccn.conf, readOnly: true }
            containers:
              - name: server
                volumeMounts:
                  - { name: driver, mountPath: /usr/local/Ascend/driver, readOnly: true }
                  - { name: dcmi, mountPath: /usr/local/dcmi, readOnly: true }
                  - { name: npu-smi, mountPath: /usr/local/bin/npu-smi, readOnly: true }
                  - { name: install-info, mountPath: /etc/ascend_install.info, readOnly: true }
                  - { name: hccn, mountPath: /etc/hccn.conf, readOnly: true }
            volumes:
              - { name: driver, hostPath: { path: /usr/local/Ascend/driver, type: Directory } }
              - { name: dcmi, hostPath: { path: /usr/local/dcmi, type: Directory } }
              - { name: npu-smi, hostPath: { path: /usr/local/bin/npu-smi, type: File } }
              - { name: install-info, hostPath: { path: /etc/ascend_install.info, type: File } }
              - { name: hccn, hostPath: { path: /etc/hccn.conf, type: File } }
