apiVersion: v1
kind: Service
metadata:
  name: llm-router
spec:
  ports:
    - { name: http, port: 8000, targetPort: http }
