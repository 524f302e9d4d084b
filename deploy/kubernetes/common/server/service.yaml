apiVersion: v1
kind: Service
metadata:
  name: llm-server
spec:
  ports:
    - { name: http, port: 8000, targetPort: http }
