apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: tenant-replicator
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: tenant-replicator
  endpoints:
    - port: http
      path: /metrics
      interval: 15s
