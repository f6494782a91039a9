//! What a change leaves behind: a log line, Events, the history and metrics.

use e2e::prelude::*;

use crate::support::*;

fn lines(controller: &Controller, message: &str) -> Vec<Value> {
    let logs = controller.logs();
    let lines = logs
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok());
    lines.filter(|line| line["message"] == message).collect()
}

#[tokio::test]
async fn each_change_leaves_one_record_of_its_cause_and_a_tenant_hears_of_a_removal() {
    let plane = ControlPlane::start().await;
    let api = &plane.admin;
    let resource = copying(api, "solar", 3).await;
    let controller = plane
        .controller()
        .args(["--log-level", "debug"])
        .start()
        .await;
    let recorded = async |count: usize| {
        eventually("a record", async || {
            lines(&controller, "replicas changed").len() >= count
        })
        .await
    };
    apply_ready(api, &resource, 3).await;
    recorded(1).await;
    rotate(api, "solar", "two").await;
    recorded(2).await;
    let relabel = |team: &str| labelled(json!({}), json!({"team": team}));
    api.patch(TENANT, "solar", &relabel("lost")).await;
    recorded(3).await;

    let live = api
        .wait_for(GLOBAL_TENANT_RESOURCE, "solar", |live| {
            live["status"]["history"][2]["removed"] == 3
        })
        .await;
    let nothing = condition(&live, "NothingSelected");
    assert_eq!(
        [&nothing["reason"], &nothing["message"]],
        [
            "NoTenant",
            "tenantSelector \"team=solar\" matches no Tenant"
        ]
    );
    assert_eq!(condition(&live, "Ready")["status"], "True");
    assert_eq!(
        controller
            .metrics()
            .await
            .values("tenant_replicator_nothing_selected", &[("name", "solar")]),
        [1.0]
    );
    let removal = eventually("the tenant's Event", async || {
        events_about(api, "solar-1", "regcred", "ReplicaRemoved")
            .await
            .pop()
    })
    .await;
    assert!(
        removal["message"].as_str().unwrap().starts_with(
            "GlobalTenantResource solar removed it: this namespace's Tenant has changed"
        )
    );

    // The copies are in their grace when the resource is deleted.
    api.patch(TENANT, "solar", &relabel("solar")).await;
    recorded(4).await;
    api.delete(SECRET, "solar-system/regcred").await;
    let live = api
        .wait_for(GLOBAL_TENANT_RESOURCE, "solar", |live| {
            condition(live, "NothingSelected")["reason"] == "NoSource"
        })
        .await;
    assert_eq!(
        condition(&live, "NothingSelected")["message"],
        "spec.resources[0].namespacedItems[0] finds nothing: it looks for Secret/regcred in solar-system"
    );
    api.delete(GLOBAL_TENANT_RESOURCE, "solar").await;
    recorded(5).await;

    let essence = |record: &Value| {
        json!(
            [
                "trigger", "cause", "created", "updated", "removed", "failed"
            ]
            .map(|field| &record[field])
        )
    };
    let logged: Vec<_> = lines(&controller, "replicas changed")
        .iter()
        .map(essence)
        .collect();
    assert_eq!(
        json!(logged),
        json!([
            [
                "spec",
                "GlobalTenantResource solar (generation 1)",
                3,
                0,
                0,
                0
            ],
            ["source", "Secret solar-system/regcred", 0, 3, 0, 0],
            ["tenant", "Tenant solar", 0, 0, 3, 0],
            ["tenant", "Tenant solar", 3, 0, 0, 0],
            ["spec", "GlobalTenantResource solar (deleted)", 0, 0, 3, 0],
        ])
    );
    let history = elements(&live["status"]["history"]);
    assert_eq!(history.iter().map(essence).collect::<Vec<_>>(), logged[..4]);
    assert_eq!(
        history[2]["namespaces"],
        json!(["solar-0", "solar-1", "solar-2"])
    );
    assert_eq!(lines(&controller, "written").len(), 15);
    let events = eventually("an Event for each", async || {
        Some(events_about(api, "default", "solar", "ReplicasChanged").await)
            .filter(|events| events.len() == 5)
    })
    .await;
    assert!(events.iter().all(|event| event["type"] == "Normal"));

    let metrics = controller.metrics().await;
    let of_solar = |name| metrics.values(name, &[("name", "solar")]);
    assert_eq!(
        [
            of_solar("tenant_replicator_writes_total"),
            of_solar("tenant_replicator_removals_total")
        ],
        [[9.0], [6.0]]
    );
    assert_eq!(
        metrics.sum(
            "tenant_replicator_replication_latency_seconds_count",
            &[("trigger", "drift")]
        ),
        0.0
    );
    for text in [
        controller.logs(),
        json!(events).to_string(),
        live["status"].to_string(),
    ] {
        assert_no_token(&text);
    }
}

#[tokio::test]
async fn a_held_prune_has_an_event_a_log_line_and_a_metric_and_is_not_pending() {
    let cluster = shared().await;
    let (api, controller) = (&cluster.admin, cluster.controller);
    let message = condition(&held(api, "holds").await, "PruneHeld")["message"].clone();
    let event = eventually("an Event", async || {
        events_about(api, "default", "holds", "PruneHeld")
            .await
            .pop()
    })
    .await;
    assert_eq!(
        [&event["type"], &event["message"]],
        [&json!("Warning"), &message]
    );
    assert!(
        lines(controller, "prune held")
            .iter()
            .any(|line| line["cause"] == message)
    );
    eventually("the metric", async || {
        controller
            .metrics()
            .await
            .values("tenant_replicator_prune_held", &[("name", "holds")])
            == [6.0]
    })
    .await;
}

#[tokio::test]
async fn a_warning_of_the_server_is_logged_once_and_never_with_a_secret() {
    let cluster = shared().await;
    let (api, controller) = (&cluster.admin, cluster.controller);
    let policy = json!({"spec": {
        "matchConstraints": {
            "namespaceSelector": {"matchLabels": {TENANT_LABEL: "warned"}},
            "resourceRules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": ["secrets", "configmaps"]}],
        },
        "validations": [{"expression": "false", "messageExpression": "'weak: ' + object.data.token"}],
    }});
    let group = "admissionregistration.k8s.io/v1";
    api.apply_all(&[
        object(
            Kind::new(group, "ValidatingAdmissionPolicy"),
            "warned",
            policy,
        ),
        object(
            Kind::new(group, "ValidatingAdmissionPolicyBinding"),
            "warned",
            json!({"spec": {"policyName": "warned", "validationActions": ["Warn"]}}),
        ),
    ])
    .await;
    api.add_tenant("warned", 3).await;
    let told = || {
        lines(controller, "the API server warns")
            .into_iter()
            .filter(|line| line["warning"].to_string().contains("'warned'"))
            .collect::<Vec<_>>()
    };
    // A policy takes effect about a second after it is stored.
    let mut round = 0;
    eventually("a warning about each kind", async || {
        round += 1;
        let data = [("token", TOKEN), ("round", &round.to_string())];
        let items = [
            secret("regcred", &data),
            config_map("open", &[("token", "plain"), data[1]]),
        ];
        apply_ready(
            api,
            &global_resource("warned", json!([raw_items(&items)])),
            6,
        )
        .await;
        told().len() >= 2
    })
    .await;
    let told = json!(told()).to_string();
    assert_eq!(
        (
            told.matches("'warned' with").count(),
            told.matches("weak: plain").count(),
            told.matches("\"message\"").count()
        ),
        (1, 1, 2),
        "{told}"
    );
    assert_no_token(&told);
}
