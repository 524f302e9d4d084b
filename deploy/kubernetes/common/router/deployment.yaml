apiVersion: apps/v1
kind: Deployment
metadata:
  name: llm-router
spec:
  # Its doctor fails, and is tried again, until both servers answer.
  progressDeadlineSeconds: 3600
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
        - name: router
          image: bakeproof.invalid/vllm
          # In place of the image's ENTRYPOINT: env runs the arguments as they are.
          command: [env]
          args:
            - vllm-router
            - --host=0.0.0.0
            - --port=30000
            - --prometheus-host=0.0.0.0
            - --vllm-pd-disaggregation
            # Ascend's Mooncake connector speaks this protocol too.
            - --kv-connector=nixl
            - --prefill
            - http://llm-server-prefill:8000
            - --decode
            - http://llm-server-decode:8000
          workingDir: /tmp
          env:
            - { name: HOME, value: /tmp }
            # The CUDA image's default would give it every GPU of its node.
            - { name: NVIDIA_VISIBLE_DEVICES, value: void }
          ports:
            - { name: http, containerPort: 30000 }
            - { name: metrics, containerPort: 29000 }
          resources:
            requests: { cpu: 500m, memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            readOnlyRootFilesystem: true
          startupProbe:
            httpGet: { path: /health, port: http }
            periodSeconds: 5
            failureThreshold: 120
          readinessProbe:
            httpGet: { path: /health, port: http }
            timeoutSeconds: 5
          # Not /health: a server that is down is no reason to restart the router.
          livenessProbe:
            tcpSocket: { port: http }
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: tmp
          emptyDir: {}
