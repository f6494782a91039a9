//! One watch is behind the others.

use e2e::proxy::Backlog;

use crate::rig::*;

/// Writes each account of the namespace back with one more pull secret.
const ATTACH: &str = r#"
{{- range index . "0" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .metadata.name }}
imagePullSecrets:
{{- range .imagePullSecrets }}{{ if ne .name "regcred" }}
  - name: {{ .name }}
{{- end }}{{ end }}
  - name: regcred
{{- end }}
"#;

fn pulling(names: &[&str]) -> Value {
    let list: Vec<_> = names.iter().map(|name| json!({"name": name})).collect();
    json!({"imagePullSecrets": list})
}

/// Attaches a pull secret to three accounts, and then holds back the watch on the template's
/// context, but not the one on its replicas. Returns the accounts' keys.
async fn attached_with_lagging_context(rig: &Rig) -> ([String; 3], Backlog) {
    let keys = ["a", "b", "c"].map(|name| format!("{}/{name}", rig.targets[0]));
    let accounts = keys
        .iter()
        .map(|key| object(SERVICE_ACCOUNT, key, pulling(&["old"])));
    rig.api.create_all(accounts).await;
    let context =
        json!({"context": {"resources": [{"apiVersion": "v1", "kind": "ServiceAccount"}]}});
    let resource = rig.resource(&rig.name, merged(generator(ATTACH), context));
    let settings = json!({"settings": {"adopt": true, "force": true}});
    apply_ready(&rig.api, &with_spec(resource, settings), keys.len()).await;
    rig.wait_quiet().await;
    let backlog = rig.proxy.hold_events(|call| {
        let selector = call.query.get("labelSelector");
        call.touches("serviceaccounts") && selector.is_none_or(|text| !text.contains(MANAGED_BY))
    });
    (keys, backlog)
}

/// Gives the controller time to act on what it knows, and then lets the watch catch up.
async fn catch_up(rig: &Rig, backlog: Backlog) {
    backlog.wait_held().await;
    rig.wait_quiet().await;
    drop(backlog);
}

#[tokio::test]
async fn an_edit_is_not_undone_by_output_rendered_from_before_it() {
    let rig = Rig::new("outdated", 1).await;
    let _controller = rig.start(&[]).await;
    let (keys, backlog) = attached_with_lagging_context(&rig).await;
    let mut accounts = rig
        .api
        .watch(&SERVICE_ACCOUNT.within(&rig.targets[0]))
        .await;
    for key in &keys {
        rig.api
            .patch(SERVICE_ACCOUNT, key, &pulling(&["new"]))
            .await;
    }

    catch_up(&rig, backlog).await;
    let wanted = pulling(&["new", "regcred"]);
    for key in &keys {
        let attached = |live: &Value| live["imagePullSecrets"] == wanted["imagePullSecrets"];
        rig.api.wait_for(SERVICE_ACCOUNT, key, attached).await;
    }
    for event in accounts.drain() {
        assert_eq!(event.object["imagePullSecrets"][0]["name"], "new");
    }
}

#[tokio::test]
async fn a_deleted_object_is_not_brought_back_by_output_rendered_from_it() {
    let rig = Rig::new("revenant", 1).await;
    let _controller = rig.start(&[]).await;
    let (keys, backlog) = attached_with_lagging_context(&rig).await;
    let mut accounts = rig
        .api
        .watch(&SERVICE_ACCOUNT.within(&rig.targets[0]))
        .await;
    for key in &keys[1..] {
        rig.api.delete(SERVICE_ACCOUNT, key).await;
    }

    catch_up(&rig, backlog).await;
    rig.wait_quiet().await;
    let mut changes = accounts.drain();
    changes.retain(|event| event.change != "MODIFIED");
    let changes: Vec<_> = changes.iter().map(|event| &event.change).collect();
    assert_eq!(changes, ["DELETED", "DELETED"]);
    let settled =
        |live: &Value| entries(live).len() == 1 && condition(live, "Ready")["status"] == "True";
    rig.api
        .wait_for(GLOBAL_TENANT_RESOURCE, &rig.name, settled)
        .await;
}

/// Creates the main resource while `backlog` hides why `namespace` should get the value `two`.
async fn assert_ready_waits_for(rig: &Rig, namespace: &str, backlog: Backlog) {
    rig.rotate("two").await;
    backlog.wait_held().await;
    rig.api.apply(&rig.copier()).await;
    let served = async || {
        let replica = rig.api.get(SECRET, &format!("{namespace}/regcred")).await;
        replica.is_some_and(|live| secret_value(&live, "value").as_deref() == Some("two"))
    };
    consistently(2 * MOMENT, "no Ready without the replica", async || {
        let live = rig.api.get(GLOBAL_TENANT_RESOURCE, &rig.name).await;
        condition(&live.unwrap(), "Ready")["status"] != "True" || served().await
    })
    .await;

    drop(backlog);
    rig.api.wait_ready(&rig.copier()).await;
    assert!(served().await);
}

#[tokio::test]
async fn a_new_resource_is_not_ready_before_it_has_served_an_older_namespace() {
    let rig = Rig::new("trailing", 1).await;
    let _controller = rig.start(&[]).await;
    let backlog = rig
        .proxy
        .hold_events(|call| call.path.ends_with("/namespaces"));
    rig.api.add_namespace("trailing-new", "trailing").await;
    assert_ready_waits_for(&rig, "trailing-new", backlog).await;
}

#[tokio::test]
async fn a_new_resource_is_not_ready_before_it_has_served_an_older_tenant() {
    let rig = Rig::new("arrears", 1).await;
    let _controller = rig.start(&[]).await;
    let backlog = rig.proxy.hold_events(|call| call.touches("tenants"));
    rig.api
        .apply(&labelled(
            tenant("arrears-next"),
            json!({"team": "arrears"}),
        ))
        .await;
    rig.api.add_namespace("arrears-new", "arrears-next").await;
    assert_ready_waits_for(&rig, "arrears-new", backlog).await;
}

#[tokio::test]
async fn a_new_resource_is_not_ready_before_it_has_served_an_older_rotation() {
    let rig = Rig::new("superseded", 1).await;
    let _controller = rig.start(&[]).await;
    // A resource for another tenant opens the watch on the source, which the main one will share.
    rig.rotate("one").await;
    rig.api.add_tenant("superseded-other", 1).await;
    let block = copy_of(SECRET, &rig.source("regcred"));
    let other = global_resource("superseded-other", json!([block]));
    apply_ready(&rig.api, &other, 1).await;
    let backlog = rig
        .proxy
        .hold_events(|call| call.touches("superseded-system"));
    assert_ready_waits_for(&rig, &rig.targets[0], backlog).await;
}
