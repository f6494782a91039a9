# Needs the Prometheus Operator's CRDs. The dashboard's label is the one Grafana's sidecar looks for.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: tenant-replicator
resources:
  - service-monitor.yaml
  - prometheus-rule.yaml
configMapGenerator:
  - name: tenant-replicator-dashboard
    files:
      - tenant-replicator.json=dashboard.json
    options:
      disableNameSuffixHash: true
      labels:
        grafana_dashboard: "1"
