apiVersion: apps/v1
kind: Deployment
metadata:
  name: llm-server
spec:
  progressDeadlineSeconds: 3600
  strategy:
    # With no spare device, a new pod can't start until an old one has gone.
    rollingUpdate: { maxSurge: 0, maxUnavailable: 1 }
  template:
    spec:
      automountServiceAccountToken: false
      # A Service named vllm would set VLLM_PORT to a URL, and the server would not start.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 0
        seccompProfile: { type: RuntimeDefault }
      initContainers:
        # The `doctor` transformer gives it the rest, from the container below.
        - name: doctor
          image: bakeproof.invalid/vllm
          command: [bakeproof, doctor, --]
          terminationMessagePolicy: FallbackToLogsOnError
      containers:
        - name: server
          image: bakeproof.invalid/vllm
          args: [vllm, serve, /model, --served-model-name=model, --host=0.0.0.0, --port=8000]
          workingDir: /tmp
          env:
            # vLLM, Triton, FlashInfer and CANN all keep their caches under it.
            - { name: HOME, value: /cache }
            - { name: DO_NOT_TRACK, value: "1" }
            - { name: HF_HUB_OFFLINE, value: "1" }
            - { name: VLLM_NO_USAGE_STATS, value: "1" }
            - name: VLLM_HOST_IP
              valueFrom: { fieldRef: { fieldPath: status.podIP } }
          ports:
            - { name: http, containerPort: 8000 }
          resources:
            requests: { cpu: "4", memory: 32Gi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            readOnlyRootFilesystem: true
          # Half an hour, to load the model and compile kernels.
          startupProbe:
            httpGet: { path: /health, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 360
          readinessProbe:
            httpGet: { path: /health, port: http }
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /health, port: http }
            timeoutSeconds: 10
            failureThreshold: 6
          volumeMounts:
            - { name: model, mountPath: /model, readOnly: true }
            - { name: cache, mountPath: /cache }
            - { name: shm, mountPath: /dev/shm }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: model
          persistentVolumeClaim: { claimName: model, readOnly: true }
        - name: cache
          emptyDir: {}
        - name: shm
          emptyDir: { medium: Memory, sizeLimit: 8Gi }
        - name: tmp
          emptyDir: {}
