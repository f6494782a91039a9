//! What goes where, and how the status reports it.

use e2e::prelude::*;

use crate::support::*;

#[tokio::test]
async fn selectors_choose_the_tenants_the_namespaces_and_the_sources() {
    let cluster = shared().await;
    let api = &cluster.admin;
    for name in ["pick-b", "pick-a", "pick-other"] {
        api.add_tenant(name, 2).await;
        let production = json!({"metadata": {"labels": {"stage": "prod"}}});
        api.patch(NAMESPACE, &format!("{name}-1"), &production)
            .await;
    }
    for (name, share) in [("second", "yes"), ("first", "yes"), ("private", "no")] {
        let source = secret(&format!("pick-a-system/{name}"), &[("token", name)]);
        api.apply(&labelled(source, json!({"share": share, "kept": "yes"})))
            .await;
    }
    let block = merged(
        copies_of(SECRET, "pick-a-system", json!({"share": "yes"})),
        json!({"namespaceSelector": {"matchLabels": {"stage": "prod"}}}),
    );
    let teams = json!([{"key": "team", "operator": "In", "values": ["pick-a", "pick-b"]}]);
    let spec = json!({"tenantSelector": {"matchLabels": null, "matchExpressions": teams}});
    let live = apply_ready(
        api,
        &with_spec(global_resource("pick", json!([block])), spec),
        4,
    )
    .await;

    let wanted = [
        "pick-a-1/first",
        "pick-a-1/second",
        "pick-b-1/first",
        "pick-b-1/second",
    ];
    let all = api.list(&replicas_of(SECRET)).await;
    let found: Vec<_> = all
        .iter()
        .map(key_of)
        .filter(|key| key.starts_with("pick-"))
        .collect();
    assert_eq!(found, wanted);
    let listed = entries(&live)
        .iter()
        .map(|entry| key_of(&json!({"metadata": entry})));
    assert_eq!(listed.collect::<Vec<_>>(), wanted);
    assert_eq!(live["status"]["size"], 4);
    assert_eq!(
        live["status"]["selectedTenants"],
        json!(["pick-a", "pick-b"])
    );
    assert_eq!(condition(&live, "Cordoned")["status"], "False");
    assert_eq!(live["metadata"]["finalizers"], json!([FINALIZER]));

    let replica = existing(api, SECRET, "pick-b-1/second").await;
    assert_eq!(secret_value(&replica, "token").as_deref(), Some("second"));
    assert_eq!(
        replica["metadata"]["labels"],
        json!({"kept": "yes", CREATED_BY: "replications", MANAGED_BY: "replications"})
    );
    assert_eq!(replica["metadata"]["ownerReferences"], Value::Null);
}

#[tokio::test]
async fn only_the_two_placeholders_are_replaced_in_raw_items_and_additional_metadata() {
    let cluster = shared().await;
    let api = &cluster.admin;
    let targets = api.add_tenant("fill", 2).await;
    let alert = "{{ $labels.instance }} is down {{ unclosed";
    let data = [
        ("where", "{{tenant.name}}/{{ namespace }}"),
        ("alert", alert),
    ];
    let item = labelled(
        config_map("{{ tenant.name }}-info", &data),
        json!({"tier": "item"}),
    );
    let metadata = json!({
        "labels": {"tier": "extra", "owner": "{{ tenant.name }}"},
        "annotations": {"example.com/target": "{{ namespace }}"},
    });
    let block = merged(raw_items(&[item]), json!({"additionalMetadata": metadata}));
    apply_ready(api, &global_resource("fill", json!([block])), 2).await;

    for target in targets {
        let replica = existing(api, CONFIG_MAP, &format!("{target}/fill-info")).await;
        assert_eq!(
            replica["data"],
            json!({"where": format!("fill/{target}"), "alert": alert})
        );
        assert_eq!(replica["metadata"]["labels"]["tier"], "extra");
        assert_eq!(replica["metadata"]["labels"]["owner"], "fill");
        assert_eq!(
            replica["metadata"]["annotations"]["example.com/target"],
            target
        );
    }
}

#[tokio::test]
async fn a_custom_kind_installed_after_the_start_is_copied_and_followed() {
    const GADGET: Kind = Kind::new("engine.example.com/v1", "Gadget");
    let cluster = shared().await;
    let api = &cluster.admin;
    cluster.install_crds(&[open_crd(GADGET)]).await;
    api.add_tenant("custom", 1).await;
    let spec = json!({"size": 9_007_199_254_740_993_u64, "ratio": 0.1, "parts": [{"on": true}]});
    api.apply(&object(
        GADGET,
        "custom-system/gadget",
        json!({"spec": spec}),
    ))
    .await;
    let blocks = json!([copy_of(GADGET, "custom-system/gadget")]);
    apply_ready(api, &global_resource("custom", blocks), 1).await;
    assert_eq!(existing(api, GADGET, "custom-0/gadget").await["spec"], spec);

    api.patch(
        GADGET,
        "custom-system/gadget",
        &json!({"spec": {"size": 2}}),
    )
    .await;
    api.wait_for(GADGET, "custom-0/gadget", |live| live["spec"]["size"] == 2)
        .await;
}

#[tokio::test]
async fn a_manifest_of_the_0_7_2_shape_applies_unchanged() {
    let cluster = shared().await;
    let api = &cluster.admin;
    api.add_tenant("old", 1).await;
    let source = secret("old-system/regcred", &[("token", "one")]);
    api.apply(&labelled(source, json!({"registry": "main"})))
        .await;
    let resource = manifests(
        "
apiVersion: capsule.clastix.io/v1beta2
kind: GlobalTenantResource
metadata: {name: old}
spec:
  resyncPeriod: 1m0s
  pruningOnDelete: true
  tenantSelector: {matchLabels: {team: old}}
  resources:
    - namespacedItems:
        - {kind: Secret, namespace: old-system, selector: {matchLabels: {registry: main}}}
      rawItems:
        - {apiVersion: v1, kind: ServiceAccount, metadata: {name: builder}}
",
    );
    let live = apply_ready(api, &resource[0], 2).await;
    assert_eq!(live["spec"]["resyncPeriod"], "1m0s");
    existing(api, SECRET, "old-0/regcred").await;
    existing(api, SERVICE_ACCOUNT, "old-0/builder").await;
}
