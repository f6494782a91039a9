# For metrics. The status page has no Service, because it names tenants.
apiVersion: v1
kind: Service
{{ include "replicator.metadata" . }}
spec:
  clusterIP: None
  # The metrics of a pod that is not ready are the ones most needed.
  publishNotReadyAddresses: true
  selector:
    {{- include "replicator.selector" . | nindent 4 }}
  ports:
    - name: http
      port: 8080
      targetPort: http
