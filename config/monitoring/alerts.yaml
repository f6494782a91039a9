# Route by the label `owner`. What a tenant must mend is only `info`, and pages nobody.
groups:
  - name: tenant-replicator
    rules:
      - alert: TenantReplicatorNoLeader
        expr: absent(tenant_replicator_leader == 1)
        for: 5m
        labels: {severity: critical, owner: platform}
        annotations:
          summary: No instance leads, so nothing is replicated.
          runbook_url: docs/runbook.md#no-instance-leads
      - alert: TenantReplicatorHoldingStill
        expr: max by (job) (tenant_replicator_holding) == 1
        for: 5m
        labels: {severity: critical, owner: platform}
        annotations:
          summary: A rival controller or a broken watch is holding all writes.
          runbook_url: docs/runbook.md#the-controller-holds-still
      - alert: TenantReplicatorStalled
        expr: max by (job, name) (tenant_replicator_resource_pending_seconds{target_namespace=""}) > 300
        for: 5m
        labels: {severity: critical, owner: platform}
        annotations:
          summary: A change of GlobalTenantResource {{ $labels.name }} has waited {{ $value | humanizeDuration }} to be written.
          runbook_url: docs/runbook.md#changes-do-not-arrive
      - alert: TenantReplicatorResourceStuck
        expr: max by (job, target_namespace, name) (tenant_replicator_resource_stuck) > 0
        for: 5m
        labels: {severity: critical, owner: platform}
        annotations:
          summary: The reconciler of {{ with $labels.target_namespace }}{{ . }}/{{ end }}{{ $labels.name }} makes no progress.
          runbook_url: docs/runbook.md#a-reconciler-is-stuck
      # The other budgets only slow a tenant down.
      - alert: TenantReplicatorNearBudget
        expr: max by (job, tenant, budget) (tenant_replicator_tenant_budget_used{budget=~".*memory|watches|render-time"}) > 0.8
        for: 15m
        labels: {severity: warning, owner: platform}
        annotations:
          summary: Tenant {{ or $labels.tenant "(all)" }} uses {{ $value | humanizePercentage }} of its {{ $labels.budget }} budget.
          runbook_url: docs/runbook.md#a-tenant-is-near-its-budget
      - alert: TenantReplicatorWatchSilent
        expr: max by (job, role, kind) (tenant_replicator_watch_age_seconds) > 120
        for: 5m
        labels: {severity: warning, owner: platform}
        annotations:
          summary: The {{ $labels.role }} watch on {{ $labels.kind }} is not being answered.
          runbook_url: docs/runbook.md#changes-do-not-arrive
      - alert: TenantReplicatorReplicasFailing
        expr: max by (job, name) (tenant_replicator_resource_failures{target_namespace=""}) > 0
        for: 15m
        labels: {severity: warning, owner: platform}
        annotations:
          summary: GlobalTenantResource {{ $labels.name }} has {{ $value }} failures that last.
          runbook_url: docs/runbook.md#a-resource-fails
      - alert: TenantReplicatorTenantResourceFailing
        expr: |
          max by (job, tenant, target_namespace, name) (
            tenant_replicator_resource_failures{target_namespace!=""}
            or tenant_replicator_prune_held{target_namespace!=""}
            or tenant_replicator_resource_pending_seconds{target_namespace!=""} > 300
          )
        for: 15m
        labels: {severity: info, owner: tenant}
        annotations:
          summary: TenantResource {{ $labels.target_namespace }}/{{ $labels.name }} fails, holds removals or cannot finish.
          runbook_url: docs/runbook.md#a-tenants-resource-fails
      # The join leaves out a standby, and Capsule's own series of the same name.
      - alert: TenantReplicatorResourceNotReady
        expr: |
          max by (job, name) (
            capsule_global_resource_condition{condition="Ready"} == 0
            and on (job, instance) tenant_replicator_leader == 1
          )
          unless on (job, name) capsule_global_resource_condition{condition="Cordoned"} == 1
          unless on (job, name) tenant_replicator_rollout_stage{state!="Writing", ready!="false"}
        for: 15m
        labels: {severity: warning, owner: platform}
        annotations:
          summary: GlobalTenantResource {{ $labels.name }} is not ready.
          runbook_url: docs/runbook.md#a-resource-fails
      - alert: TenantReplicatorPruneHeld
        expr: max by (job, name) (tenant_replicator_prune_held{target_namespace=""}) > 0
        for: 1m
        labels: {severity: warning, owner: platform}
        annotations:
          summary: GlobalTenantResource {{ $labels.name }} holds {{ $value }} removals for an approval.
          runbook_url: docs/runbook.md#removals-are-held
      - alert: TenantReplicatorNothingSelected
        expr: max by (job, name) (tenant_replicator_nothing_selected{target_namespace=""}) == 1
        for: 5m
        labels: {severity: warning, owner: platform}
        annotations:
          summary: GlobalTenantResource {{ $labels.name }} reaches no target, or finds no source.
          runbook_url: docs/runbook.md#nothing-is-selected
      - alert: TenantReplicatorLoginRefused
        expr: max by (job, name) (tenant_replicator_refused_logins) > 0
        for: 5m
        labels: {severity: critical, owner: platform}
        annotations:
          summary: A pull secret of GlobalTenantResource {{ $labels.name }} cannot pull the images that verify it.
          runbook_url: docs/runbook.md#a-bad-rotation
      - alert: TenantReplicatorSourceClusterDown
        expr: min by (job, source_cluster) (tenant_replicator_source_cluster_up) == 0
        for: 5m
        labels: {severity: warning, owner: platform}
        annotations:
          summary: The source cluster {{ $labels.source_cluster }} cannot be read, so its rotations do not arrive.
          runbook_url: docs/runbook.md#a-source-cluster-is-down
      - alert: TenantReplicatorCertificateExpiring
        expr: min by (job, name, source) (tenant_replicator_certificate_expiry_timestamp_seconds{target_namespace=""}) - time() < 7 * 86400
        for: 15m
        labels: {severity: warning, owner: platform}
        annotations:
          summary: The certificate of {{ $labels.source }}, which GlobalTenantResource {{ $labels.name }} copies, has less than a week left.
          runbook_url: docs/runbook.md#a-certificate-is-about-to-expire
      # By the stored time, so that a restart does not begin the day again.
      - alert: TenantReplicatorRolloutAwaitsApproval
        expr: |
          time() - max by (job, name) (tenant_replicator_rollout_stage_timestamp_seconds{event="done"}) > 86400
          and on (job, name) tenant_replicator_rollout_stage{state="AwaitingApproval"}
        labels: {severity: warning, owner: platform}
        annotations:
          summary: A rollout of GlobalTenantResource {{ $labels.name }} has waited a day for an approval.
          runbook_url: docs/runbook.md#a-rollout-waits
      - alert: TenantReplicatorPaused
        expr: max by (job, name) (tenant_replicator_paused_replicas{target_namespace=""}) > 0
        for: 1h
        labels: {severity: warning, owner: platform}
        annotations:
          summary: GlobalTenantResource {{ $labels.name }} is paused or cordoned, and {{ $value }} replicas wait for it.
          runbook_url: docs/runbook.md#a-resource-is-paused
      # Only the triggers that someone waits for: a large rotation is expected to take a while.
      - alert: TenantReplicatorSlow
        expr: |
          histogram_quantile(0.99, sum by (job, le) (
            rate(tenant_replicator_replication_latency_seconds_bucket{trigger=~"namespace|drift"}[10m])
          )) > 5
        for: 15m
        labels: {severity: warning, owner: platform}
        annotations:
          summary: New namespaces and repairs take over 5 s at the 99th percentile.
          runbook_url: docs/runbook.md#changes-do-not-arrive
      - alert: TenantReplicatorApiErrors
        expr: |
          sum by (job) (rate(tenant_replicator_api_requests_total{code=~"0|401|429|5.."}[5m]))
          / sum by (job) (rate(tenant_replicator_api_requests_total[5m])) > 0.1
        for: 10m
        labels: {severity: warning, owner: platform}
        annotations:
          summary: The API server fails or throttles {{ $value | humanizePercentage }} of requests.
          runbook_url: docs/runbook.md#changes-do-not-arrive
