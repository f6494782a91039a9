# Run with `promtool test rules alerts.test.yaml`.
rule_files: [alerts.yaml]
tests:
  - name: a standby alone is no leader
    interval: 1m
    input_series:
      - series: tenant_replicator_leader{job="r",instance="a"}
        values: 1x10 stale
      - series: tenant_replicator_leader{job="r",instance="b"}
        values: 0x20
    alert_rule_test:
      - {alertname: TenantReplicatorNoLeader, eval_time: 14m, exp_alerts: []}
      - alertname: TenantReplicatorNoLeader
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: critical, owner: platform}
            exp_annotations:
              summary: No instance leads, so nothing is replicated.
              runbook_url: docs/runbook.md#no-instance-leads

  - name: holding still fires once it lasts
    interval: 1m
    input_series:
      - series: tenant_replicator_holding{job="r"}
        values: 0x10 1x10
    alert_rule_test:
      - {alertname: TenantReplicatorHoldingStill, eval_time: 14m, exp_alerts: []}
      - alertname: TenantReplicatorHoldingStill
        eval_time: 17m
        exp_alerts:
          - exp_labels: {job: r, severity: critical, owner: platform}
            exp_annotations:
              summary: A rival controller or a broken watch is holding all writes.
              runbook_url: docs/runbook.md#the-controller-holds-still

  - name: a long fan-out is no stall, but work that never moves is
    interval: 1m
    input_series:
      - series: tenant_replicator_resource_pending_seconds{job="r",name="pull"}
        values: 200x9 0+60x20
    alert_rule_test:
      - {alertname: TenantReplicatorStalled, eval_time: 9m, exp_alerts: []}
      - alertname: TenantReplicatorStalled
        eval_time: 22m
        exp_alerts:
          - exp_labels: {job: r, name: pull, severity: critical, owner: platform}
            exp_annotations:
              summary: A change of GlobalTenantResource pull has waited 12m 0s to be written.
              runbook_url: docs/runbook.md#changes-do-not-arrive

  - name: only the silent watch is named
    interval: 1m
    input_series:
      - series: tenant_replicator_watch_age_seconds{job="r",role="source",kind="Secret"}
        values: 40x9 40+60x20
      - series: tenant_replicator_watch_age_seconds{job="r",role="tenant",kind="Tenant"}
        values: 40x30
    alert_rule_test:
      - {alertname: TenantReplicatorWatchSilent, eval_time: 10m, exp_alerts: []}
      - alertname: TenantReplicatorWatchSilent
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: r, role: source, kind: Secret, severity: warning, owner: platform}
            exp_annotations:
              summary: The source watch on Secret is not being answered.
              runbook_url: docs/runbook.md#changes-do-not-arrive

  - name: a failure that a retry mends is quiet, and a tenant's failure is the tenant's
    interval: 1m
    input_series:
      - series: tenant_replicator_resource_failures{job="r",name="pull"}
        values: 3x9 stale _x9 2x20
      - series: tenant_replicator_resource_failures{job="r",name="typo",target_namespace="solar-dev",tenant="solar"}
        values: 1x40
    alert_rule_test:
      - alertname: TenantReplicatorTenantResourceFailing
        eval_time: 36m
        exp_alerts:
          - exp_labels: {job: r, name: typo, target_namespace: solar-dev, tenant: solar, severity: info, owner: tenant}
            exp_annotations:
              summary: TenantResource solar-dev/typo fails, holds removals or cannot finish.
              runbook_url: docs/runbook.md#a-tenants-resource-fails
      - {alertname: TenantReplicatorReplicasFailing, eval_time: 19m, exp_alerts: []}
      - alertname: TenantReplicatorReplicasFailing
        eval_time: 36m
        exp_alerts:
          - exp_labels: {job: r, name: pull, severity: warning, owner: platform}
            exp_annotations:
              summary: GlobalTenantResource pull has 2 failures that last.
              runbook_url: docs/runbook.md#a-resource-fails

  - name: cordoned resources, a standby and Capsule's own series are left out
    interval: 1m
    input_series:
      - series: tenant_replicator_leader{job="r",instance="a"}
        values: 1x20
      - series: tenant_replicator_leader{job="r",instance="b"}
        values: 0x20
      - series: capsule_global_resource_condition{job="r",instance="a",name="broken",condition="Ready"}
        values: 0x20
      - series: capsule_global_resource_condition{job="r",instance="a",name="broken",condition="Cordoned"}
        values: 0x20
      - series: capsule_global_resource_condition{job="r",instance="a",name="fine",condition="Ready"}
        values: 1x20
      - series: capsule_global_resource_condition{job="r",instance="b",name="fine",condition="Ready"}
        values: 0x20
      - series: capsule_global_resource_condition{job="r",instance="a",name="paused",condition="Ready"}
        values: 0x20
      - series: capsule_global_resource_condition{job="r",instance="a",name="paused",condition="Cordoned"}
        values: 1x20
      - series: capsule_global_resource_condition{job="capsule",instance="c",name="theirs",condition="Ready"}
        values: 0x20
    alert_rule_test:
      - {alertname: TenantReplicatorResourceNotReady, eval_time: 10m, exp_alerts: []}
      - alertname: TenantReplicatorResourceNotReady
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: r, name: broken, severity: warning, owner: platform}
            exp_annotations:
              summary: GlobalTenantResource broken is not ready.
              runbook_url: docs/runbook.md#a-resource-fails

  - name: a slow rotation is quiet, and slow new namespaces are not
    interval: 1m
    input_series:
      - series: tenant_replicator_replication_latency_seconds_bucket{job="r",trigger="source",le="1"}
        values: 0x60
      - series: tenant_replicator_replication_latency_seconds_bucket{job="r",trigger="source",le="30"}
        values: 0+100x60
      - series: tenant_replicator_replication_latency_seconds_bucket{job="r",trigger="source",le="+Inf"}
        values: 0+100x60
      - series: tenant_replicator_replication_latency_seconds_bucket{job="r",trigger="namespace",le="1"}
        values: 0+10x30 300x29
      - series: tenant_replicator_replication_latency_seconds_bucket{job="r",trigger="namespace",le="30"}
        values: 0+10x60
      - series: tenant_replicator_replication_latency_seconds_bucket{job="r",trigger="namespace",le="+Inf"}
        values: 0+10x60
    alert_rule_test:
      - {alertname: TenantReplicatorSlow, eval_time: 30m, exp_alerts: []}
      - alertname: TenantReplicatorSlow
        eval_time: 50m
        exp_alerts:
          - exp_labels: {job: r, severity: warning, owner: platform}
            exp_annotations:
              summary: New namespaces and repairs take over 5 s at the 99th percentile.
              runbook_url: docs/runbook.md#changes-do-not-arrive

  - name: conflicts are routine, and throttling is not
    interval: 1m
    input_series:
      - series: tenant_replicator_api_requests_total{job="r",code="200"}
        values: 0+60x40
      - series: tenant_replicator_api_requests_total{job="r",code="409"}
        values: 0+60x40
      - series: tenant_replicator_api_requests_total{job="r",code="429"}
        values: 0x19 0+40x20
    alert_rule_test:
      - {alertname: TenantReplicatorApiErrors, eval_time: 19m, exp_alerts: []}
      - alertname: TenantReplicatorApiErrors
        eval_time: 38m
        exp_alerts:
          - exp_labels: {job: r, severity: warning, owner: platform}
            exp_annotations:
              summary: The API server fails or throttles 25% of requests.
              runbook_url: docs/runbook.md#changes-do-not-arrive

  - name: a stuck resource fires once it lasts
    interval: 1m
    input_series:
      - series: tenant_replicator_resource_stuck{job="r",name="own",target_namespace="solar-dev"}
        values: _x11 1x10
    alert_rule_test:
      - {alertname: TenantReplicatorResourceStuck, eval_time: 14m, exp_alerts: []}
      - alertname: TenantReplicatorResourceStuck
        eval_time: 17m
        exp_alerts:
          - exp_labels: {job: r, name: own, target_namespace: solar-dev, severity: critical, owner: platform}
            exp_annotations:
              summary: The reconciler of solar-dev/own makes no progress.
              runbook_url: docs/runbook.md#a-reconciler-is-stuck

  - name: only a budget that refuses resources, and is nearly used up
    interval: 1m
    input_series:
      - series: tenant_replicator_tenant_budget_used{job="r",tenant="solar",budget="memory"}
        values: 0.9x20
      - series: tenant_replicator_tenant_budget_used{job="r",tenant="solar",budget="retries"}
        values: 1x20
      - series: tenant_replicator_tenant_budget_used{job="r",tenant="wind",budget="memory"}
        values: 0.7x20
    alert_rule_test:
      - {alertname: TenantReplicatorNearBudget, eval_time: 14m, exp_alerts: []}
      - alertname: TenantReplicatorNearBudget
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: r, tenant: solar, budget: memory, severity: warning, owner: platform}
            exp_annotations:
              summary: Tenant solar uses 90% of its memory budget.
              runbook_url: docs/runbook.md#a-tenant-is-near-its-budget

  - name: a held prune fires soon, and ends with its series
    interval: 1m
    input_series:
      - series: tenant_replicator_prune_held{job="r",name="pull"}
        values: 400x3 stale
      - series: tenant_replicator_prune_held{job="r",name="own",target_namespace="solar-dev"}
        values: 9x10
    alert_rule_test:
      - alertname: TenantReplicatorPruneHeld
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: r, name: pull, severity: warning, owner: platform}
            exp_annotations:
              summary: GlobalTenantResource pull holds 400 removals for an approval.
              runbook_url: docs/runbook.md#removals-are-held
      - {alertname: TenantReplicatorPruneHeld, eval_time: 6m, exp_alerts: []}

  - name: only a global resource that selects nothing
    interval: 1m
    input_series:
      - series: tenant_replicator_nothing_selected{job="r",name="pull"}
        values: 1x10
      - series: tenant_replicator_nothing_selected{job="r",name="own",target_namespace="solar-prod"}
        values: 1x10
    alert_rule_test:
      - {alertname: TenantReplicatorNothingSelected, eval_time: 4m, exp_alerts: []}
      - alertname: TenantReplicatorNothingSelected
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: r, name: pull, severity: warning, owner: platform}
            exp_annotations:
              summary: GlobalTenantResource pull reaches no target, or finds no source.
              runbook_url: docs/runbook.md#nothing-is-selected

  - name: a login that the registry refuses for longer than a late registry would
    interval: 1m
    input_series:
      - series: tenant_replicator_refused_logins{job="r",name="pull"}
        values: 1x10
    alert_rule_test:
      - {alertname: TenantReplicatorLoginRefused, eval_time: 4m, exp_alerts: []}
      - alertname: TenantReplicatorLoginRefused
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: r, name: pull, severity: critical, owner: platform}
            exp_annotations:
              summary: A pull secret of GlobalTenantResource pull cannot pull the images that verify it.
              runbook_url: docs/runbook.md#a-bad-rotation

  - name: a certificate of the platform's in its last week
    interval: 1m
    input_series:
      - series: tenant_replicator_certificate_expiry_timestamp_seconds{job="r",name="tls",source="Secret platform/a"}
        values: 500000x20
      - series: tenant_replicator_certificate_expiry_timestamp_seconds{job="r",name="tls",source="Secret platform/b"}
        values: 700000x20
      - series: tenant_replicator_certificate_expiry_timestamp_seconds{job="r",name="own",source="Secret n/c",target_namespace="n"}
        values: 500000x20
    alert_rule_test:
      - alertname: TenantReplicatorCertificateExpiring
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: r, name: tls, source: Secret platform/a, severity: warning, owner: platform}
            exp_annotations:
              summary: The certificate of Secret platform/a, which GlobalTenantResource tls copies, has less than a week left.
              runbook_url: docs/runbook.md#a-certificate-is-about-to-expire

  - name: a planned wait is no trouble, unless it is a day's wait for an approval
    interval: 4m
    input_series:
      - series: tenant_replicator_leader{job="r",instance="a"}
        values: 1x400
      - series: capsule_global_resource_condition{job="r",instance="a",name="pull",condition="Ready"}
        values: 0x400
      - series: tenant_replicator_rollout_stage{job="r",name="pull",state="AwaitingApproval",ready="unknown"}
        values: 1x400
      - series: tenant_replicator_rollout_stage_timestamp_seconds{job="r",name="pull",event="done"}
        values: 0x400
      - series: tenant_replicator_rollout_stage{job="r",name="slow",state="Waiting",ready="false"}
        values: 1x400
      - series: tenant_replicator_rollout_stage_timestamp_seconds{job="r",name="slow",event="done"}
        values: 0x400
      - series: capsule_global_resource_condition{job="r",instance="a",name="slow",condition="Ready"}
        values: 0x400
    alert_rule_test:
      - alertname: TenantReplicatorResourceNotReady
        eval_time: 1h
        exp_alerts:
          - exp_labels: {job: r, name: slow, severity: warning, owner: platform}
            exp_annotations:
              summary: GlobalTenantResource slow is not ready.
              runbook_url: docs/runbook.md#a-resource-fails
      - {alertname: TenantReplicatorRolloutAwaitsApproval, eval_time: 23h, exp_alerts: []}
      - alertname: TenantReplicatorRolloutAwaitsApproval
        eval_time: 25h
        exp_alerts:
          - exp_labels: {job: r, name: pull, severity: warning, owner: platform}
            exp_annotations:
              summary: A rollout of GlobalTenantResource pull has waited a day for an approval.
              runbook_url: docs/runbook.md#a-rollout-waits

  - name: a forgotten pause
    interval: 1m
    input_series:
      - series: tenant_replicator_paused_replicas{job="r",name="pull"}
        values: 300x70
    alert_rule_test:
      - {alertname: TenantReplicatorPaused, eval_time: 59m, exp_alerts: []}
      - alertname: TenantReplicatorPaused
        eval_time: 61m
        exp_alerts:
          - exp_labels: {job: r, name: pull, severity: warning, owner: platform}
            exp_annotations:
              summary: GlobalTenantResource pull is paused or cordoned, and 300 replicas wait for it.
              runbook_url: docs/runbook.md#a-resource-is-paused

  - name: a source cluster that is away
    interval: 1m
    input_series:
      - series: tenant_replicator_source_cluster_up{job="r",source_cluster="hub"}
        values: 1 0x10 1x5
      - series: tenant_replicator_source_cluster_up{job="r",source_cluster="vault"}
        values: 1x16
    alert_rule_test:
      - {alertname: TenantReplicatorSourceClusterDown, eval_time: 5m, exp_alerts: []}
      - alertname: TenantReplicatorSourceClusterDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: r, source_cluster: hub, severity: warning, owner: platform}
            exp_annotations:
              summary: The source cluster hub cannot be read, so its rotations do not arrive.
              runbook_url: docs/runbook.md#a-source-cluster-is-down
      - {alertname: TenantReplicatorSourceClusterDown, eval_time: 14m, exp_alerts: []}
