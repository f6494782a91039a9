//! The admission route, with the controller keeping the policy's parameters.

use e2e::prelude::*;

use crate::install::{NAME, SHIPPED_USER, assert_refused, run, start_as_deployed};
use crate::support::*;

const ROUTE: &str = "Admission";

async fn attachments_of(api: &Client, resource: &str) -> Vec<Value> {
    let mut all = api.list(&ATTACHMENT.all()).await;
    all.retain(|it| it["spec"]["resource"] == resource);
    all
}

#[tokio::test]
async fn once_ready_every_pod_gets_the_secret_beside_its_own_and_no_account_is_written() {
    let Some(cluster) = admission_cluster().await else {
        return;
    };
    let api = &cluster.admin;
    let resource = tenant_with_source(api, "solar", 1).await;
    let helms = api.create(&account("solar-0/helm", &["theirs"])).await;
    attach(api, &resource, ROUTE).await;

    for (account, own, expected) in [
        ("solar-0/default", &[][..], &["regcred"][..]),
        ("solar-0/default", &["own"], &["own", "regcred"]),
        ("solar-0/helm", &[], &["theirs", "regcred"]),
        ("solar-system/default", &[], &[]),
    ] {
        assert_eq!(admit(api, &pod(account, own)).await, expected);
    }
    assert_eq!(api.get(SERVICE_ACCOUNT, "solar-0/helm").await, Some(helms));
    let requests = cluster
        .audit()
        .of_user_since(SHIPPED_USER, Default::default());
    assert!(!requests.on("secrets").writes().is_empty());
    let in_solar = requests.matching(|it| it.namespace.starts_with("solar-"));
    assert_eq!(in_solar.on("serviceaccounts").writes().len(), 0);
    let refused = requests.matching(|it| it.code == 403 && it.impersonated.is_empty());
    assert!(refused.is_empty(), "{refused:?}");

    assert_eq!(attachments_of(api, "solar").await.len(), 1);
    remove(api, &resource).await;
    assert_eq!(attachments_of(api, "solar").await.len(), 0);
    wait_admitted_with(api, &pod("solar-0/default", &[]), &[]).await;
}

#[tokio::test]
async fn a_pod_created_with_its_namespace_gets_the_secret_even_in_a_tenants_first() {
    let Some(cluster) = admission_cluster().await else {
        return;
    };
    let api = &cluster.admin;
    attach(api, &tenant_with_source(api, "fresh", 0).await, ROUTE).await;
    let tenant = api.get(TENANT, "fresh").await.unwrap();
    for index in 0..5 {
        let (name, key) = (format!("fresh-{index}"), format!("fresh-{index}/web"));
        api.apply_all(&[tenant_namespace(&name, &tenant), account(&key, &[])])
            .await;
        assert_eq!(admit(api, &pod(&key, &[])).await, ["regcred"]);
    }
}

#[tokio::test]
async fn pods_follow_the_selectors_and_account_patterns_of_each_block() {
    let Some(cluster) = admission_cluster().await else {
        return;
    };
    let api = &cluster.admin;
    let resource = tenant_with_source(api, "picky", 2).await;
    let stage = json!({"stage": "prod"});
    api.patch(NAMESPACE, "picky-1", &labelled(json!({}), stage.clone()))
        .await;
    api.apply(&account("picky-0/builder-1", &[])).await;
    let copied = attaching(copy_of(SECRET, "picky-system/regcred"));
    let blocks = json!([
        merged(copied, json!({"namespaceSelector": {"matchLabels": stage}})),
        attaching_to(
            &["builder-*"],
            raw_items(&[pull_secret("{{tenant.name}}-push")])
        ),
        raw_items(&[pull_secret("unattached")]),
    ]);
    let resource = with_spec(resource, json!({"resources": blocks}));
    attach(api, &resource, ROUTE).await;
    for (account, expected) in [
        ("picky-0/default", &[][..]),
        ("picky-0/builder-1", &["picky-push"]),
        ("picky-1/default", &["regcred"]),
    ] {
        assert_eq!(admit(api, &pod(account, &[])).await, expected, "{account}");
    }

    api.patch(
        TENANT,
        "picky",
        &labelled(json!({}), json!({"team": "none"})),
    )
    .await;
    wait_admitted_with(api, &pod("picky-1/default", &[]), &[]).await;
}

#[tokio::test]
async fn namespaces_without_a_tenant_are_selected_by_name() {
    let Some(cluster) = admission_cluster().await else {
        return;
    };
    let api = &cluster.admin;
    let block = attaching(raw_items(&[pull_secret("regcred")]));
    let spec =
        json!({"namespaces": {"names": ["loose-*"], "except": ["*-test"]}, "resources": [block]});
    let resource = object(GLOBAL_TENANT_RESOURCE, "loose", json!({"spec": spec}));
    api.apply(&namespace("loose-old")).await;
    attach(api, &resource, ROUTE).await;
    for (name, expected) in [
        ("loose-new", &["regcred"][..]),
        ("loose-test", &[]),
        ("not-loose-new", &[]),
    ] {
        let key = format!("{name}/web");
        api.apply_all(&[namespace(name), account(&key, &[])]).await;
        assert_eq!(admit(api, &pod(&key, &[])).await, expected, "{name}");
    }
}

#[tokio::test]
async fn a_generated_pull_secret_is_attached_and_the_blocks_other_objects_are_not() {
    let Some(cluster) = admission_cluster().await else {
        return;
    };
    let api = &cluster.admin;
    api.add_tenant("made", 1).await;
    let made = pull_secret("pull-{{ .namespace.metadata.name }}");
    let template = format!("{made}\n---\n{}", secret("opaque", &[]));
    let block = attaching(json!({"generators": [{"template": template}]}));
    attach(api, &global_resource("made", json!([block])), ROUTE).await;
    let admitted = admit(api, &pod("made-0/default", &[])).await;
    assert_eq!(admitted, ["pull-made-0"]);
}

#[tokio::test]
async fn a_deleted_or_edited_attachment_is_put_right() {
    let Some(cluster) = admission_cluster().await else {
        return;
    };
    let api = &cluster.admin;
    attach(api, &tenant_with_source(api, "mend", 1).await, ROUTE).await;
    let before = attachments_of(api, "mend").await.remove(0);
    let (name, restored) = (key_of(&before), |it: &Value| it["spec"] == before["spec"]);
    api.patch(ATTACHMENT, &name, &json!({"spec": {"rules": []}}))
        .await;
    api.wait_for(ATTACHMENT, &name, restored).await;
    api.delete(ATTACHMENT, &name).await;
    api.wait_for(ATTACHMENT, &name, restored).await;
}

#[tokio::test]
async fn the_controller_cannot_write_the_policy() {
    let Some(cluster) = admission_cluster().await else {
        return;
    };
    let shipped = cluster.admin.impersonating(SHIPPED_USER, &[]);
    let name = format!("{NAME}-pull-secrets");
    let policy = Kind::new(MUTATING_BINDING.api_version, "MutatingAdmissionPolicy");
    for kind in [policy, MUTATING_BINDING] {
        assert_refused(
            shipped.try_patch(kind, &name, &json!({})).await,
            "cannot patch",
        );
        assert_refused(shipped.try_delete(kind, &name).await, "cannot delete");
        let another = object(kind, "another", json!({}));
        assert_refused(shipped.try_create(&another).await, "cannot create");
    }
}

/// On an installation of its own, in the other API group, since it stops things.
#[tokio::test]
async fn the_policy_works_without_the_controller_and_accounts_stand_in_for_the_policy() {
    let Some(cluster) = admission_cluster().await else {
        return;
    };
    let api = &cluster.admin;
    run(
        &cluster,
        "helm install spare config/chart -n spare --create-namespace --set mode=beside-capsule,guard.replicas=false",
    );
    let deployment = format!("spare/spare-{NAME}");
    let mut controller = start_as_deployed(&cluster, &deployment).await;
    let group = json!({"apiVersion": ATTACHMENT.api_version});
    let resource = merged(tenant_with_source(api, "lone", 1).await, group);
    // The first installation's guard does not know this controller.
    let user = format!("system:serviceaccount:spare:spare-{NAME}");
    api.apply(&cluster_role_binding(
        "spare",
        &format!("{NAME}-override"),
        &user,
    ))
    .await;
    attach(api, &resource, ROUTE).await;

    assert!(controller.terminate().await.success());
    api.add_namespace("lone-late", "lone").await;
    assert_eq!(
        admit(api, &pod("lone-late/default", &[])).await,
        ["regcred"]
    );
    let _controller = start_as_deployed(&cluster, &deployment).await;
    api.wait_present(SECRET, "lone-late/regcred").await;

    let wait_route = async |route: &str| {
        api.wait_for(Kind::of(&resource), "lone", |it| {
            let attached = condition(it, ATTACHED);
            attached["status"] == "True" && attached["reason"] == route
        })
        .await
    };
    let name = format!("spare-{NAME}-pull-secrets");
    for kind in ["MutatingAdmissionPolicy", MUTATING_BINDING.name] {
        let kind = Kind::new(MUTATING_BINDING.api_version, kind);
        let spec = api.get(kind, &name).await.unwrap()["spec"].take();
        api.delete(kind, &name).await;
        wait_route("ServiceAccounts").await;
        wait_listing(api, "lone-0/default", &["regcred"]).await;

        api.create(&object(kind, &name, json!({"spec": spec})))
            .await;
        wait_route(ROUTE).await;
        assert_eq!(records(&wait_listing(api, "lone-0/default", &[]).await), 0);
        wait_admitted_with(api, &pod("lone-0/default", &["own"]), &["own", "regcred"]).await;
    }
}
