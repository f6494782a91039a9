//! What admission adds to accounts, with the controller keeping the policy's table.

use e2e::prelude::*;

use crate::install::{NAME, SHIPPED_USER, assert_refused, run, start_as_deployed};
use crate::support::*;

const REASON: &str = "Admission";

#[tokio::test]
async fn once_ready_every_pod_gets_the_secret_beside_its_own() {
    let cluster = admission_cluster().await;
    let api = &cluster.admin;
    let resource = tenant_with_source(api, "solar", 1).await;
    api.create(&account("solar-0/helm", &["theirs"])).await;
    attach(api, &resource, REASON).await;

    for (account, own, expected) in [
        ("solar-0/default", &[][..], &["regcred"][..]),
        ("solar-0/default", &["own"], &["own", "regcred"]),
        ("solar-0/helm", &[], &["theirs", "regcred"]),
        ("solar-system/default", &[], &[]),
    ] {
        assert_eq!(admit(api, &pod(account, own)).await, expected);
    }
    // Knative and Tekton read this list before there is a pod.
    wait_listing(api, "solar-0/helm", &["theirs", "regcred"]).await;
    let requests = cluster
        .audit()
        .of_user_since(SHIPPED_USER, Default::default());
    assert!(!requests.on("secrets").writes().is_empty());

    let refused = requests.matching(|it| it.code == 403 && it.impersonated.is_empty());
    assert!(refused.is_empty(), "{refused:?}");

    remove(api, &resource).await;
    let table = api.get(CLUSTER_ROLE, TABLE).await.unwrap();
    assert!(!table.to_string().contains("solar"), "{table}");
    wait_admitted_with(api, &pod("solar-0/default", &[]), &[]).await;
}

#[tokio::test]
async fn a_pod_created_with_its_namespace_gets_the_secret_even_in_a_tenants_first() {
    let cluster = admission_cluster().await;
    let api = &cluster.admin;
    attach(api, &tenant_with_source(api, "fresh", 0).await, REASON).await;
    let tenant = api.get(TENANT, "fresh").await.unwrap();
    for index in 0..5 {
        let (name, key) = (format!("fresh-{index}"), format!("fresh-{index}/web"));
        api.apply_all(&[tenant_namespace(&name, &tenant), account(&key, &[])])
            .await;
        assert_eq!(admission_adds(api, &key).await, ["regcred"]);
    }
}

#[tokio::test]
async fn pods_follow_the_selectors_and_account_patterns_of_each_block() {
    let cluster = admission_cluster().await;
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
            raw_items(&[robots_secret("{{tenant.name}}-push")])
        ),
        raw_items(&[robots_secret("unattached")]),
    ]);
    let resource = with_spec(resource, json!({"resources": blocks}));
    attach(api, &resource, REASON).await;
    for (account, expected) in [
        ("picky-0/default", &[][..]),
        ("picky-0/builder-1", &["picky-push"]),
        ("picky-1/default", &["regcred"]),
    ] {
        assert_eq!(admission_adds(api, account).await, expected, "{account}");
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
    let cluster = admission_cluster().await;
    let api = &cluster.admin;
    let block = attaching(raw_items(&[robots_secret("regcred")]));
    let spec =
        json!({"namespaces": {"names": ["loose-*"], "except": ["*-test"]}, "resources": [block]});
    let resource = object(GLOBAL_TENANT_RESOURCE, "loose", json!({"spec": spec}));
    api.apply(&namespace("loose-old")).await;
    attach(api, &resource, REASON).await;
    for (name, expected) in [
        ("loose-new", &["regcred"][..]),
        ("loose-test", &[]),
        ("not-loose-new", &[]),
    ] {
        let key = format!("{name}/web");
        api.apply_all(&[namespace(name), account(&key, &[])]).await;
        assert_eq!(admission_adds(api, &key).await, expected, "{name}");
    }
}

#[tokio::test]
async fn a_generated_pull_secret_is_attached_and_the_blocks_other_objects_are_not() {
    let cluster = admission_cluster().await;
    let api = &cluster.admin;
    api.add_tenant("made", 1).await;
    let made = robots_secret("pull-{{ .namespace.metadata.name }}");
    let template = format!("{made}\n---\n{}", secret("opaque", &[]));
    let block = attaching(json!({"generators": [{"template": template}]}));
    attach(api, &global_resource("made", json!([block])), REASON).await;
    let admitted = admission_adds(api, "made-0/default").await;
    assert_eq!(admitted, ["pull-made-0"]);
}

#[tokio::test]
async fn the_controller_cannot_write_the_policy() {
    let cluster = admission_cluster().await;
    let shipped = cluster.admin.impersonating(SHIPPED_USER, &[]);
    let name = format!("{NAME}-attach");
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
    assert_refused(
        shipped.try_patch(CLUSTER_ROLE, "view", &json!({})).await,
        "cannot patch",
    );
    let all = json!({"rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]});
    assert_refused(
        shipped.try_patch(CLUSTER_ROLE, TABLE, &all).await,
        "not currently held",
    );
}

/// On an installation of its own, in the other API group, since it stops things.
#[tokio::test]
async fn the_policy_works_without_the_controller_and_accounts_work_without_the_policy() {
    let cluster = admission_cluster().await;
    let api = &cluster.admin;
    run(
        &cluster,
        "helm install spare config/chart -n spare --create-namespace --set mode=beside-capsule,guard.replicas=false",
    );
    let deployment = format!("spare/spare-{NAME}");
    let mut controller = start_as_deployed(&cluster, &deployment).await;
    let group = json!({"apiVersion": "tenant-replicator.dev/v1beta2"});
    let resource = merged(tenant_with_source(api, "lone", 1).await, group);
    // The first installation's guard does not know this controller.
    let user = format!("system:serviceaccount:spare:spare-{NAME}");
    api.apply(&cluster_role_binding(
        "spare",
        &format!("{NAME}-override"),
        &user,
    ))
    .await;
    attach(api, &resource, REASON).await;

    wait_admitted_with(api, &pod("lone-0/default", &["own"]), &["own", "regcred"]).await;
    assert!(controller.terminate().await.success());
    api.add_namespace("lone-late", "lone").await;
    assert_eq!(admission_adds(api, "lone-late/default").await, ["regcred"]);
    let _controller = start_as_deployed(&cluster, &deployment).await;
    api.wait_present(SECRET, "lone-late/regcred").await;

    let wait_reason = async |reason: &str| {
        api.wait_for(Kind::of(&resource), "lone", |it| {
            let attached = condition(it, ATTACHED);
            attached["status"] == "True" && attached["reason"] == reason
        })
        .await
    };
    let name = format!("spare-{NAME}-attach");
    for kind in ["MutatingAdmissionPolicy", MUTATING_BINDING.name] {
        let kind = Kind::new(MUTATING_BINDING.api_version, kind);
        let spec = api.get(kind, &name).await.unwrap()["spec"].take();
        api.delete(kind, &name).await;
        wait_reason("ServiceAccounts").await;
        wait_admitted_with(api, &pod("lone-0/default", &["own"]), &["own"]).await;
        assert_eq!(admit(api, &pod("lone-0/default", &[])).await, ["regcred"]);

        api.create(&object(kind, &name, json!({"spec": spec})))
            .await;
        wait_reason(REASON).await;

        wait_admitted_with(api, &pod("lone-0/default", &["own"]), &["own", "regcred"]).await;
    }

    // Here no other test's pods depend on the table.
    let table = format!("spare-{TABLE}");
    let before = api.get(CLUSTER_ROLE, &table).await.unwrap();
    let restored = |it: &Value| it["rules"] == before["rules"];
    api.patch(CLUSTER_ROLE, &table, &json!({"rules": []})).await;
    api.wait_for(CLUSTER_ROLE, &table, restored).await;
    api.patch(CLUSTER_ROLE, &table, &json!({"metadata": {"labels": null}}))
        .await;
    api.wait_for(CLUSTER_ROLE, &table, |it| {
        it["metadata"]["labels"] == before["metadata"]["labels"]
    })
    .await;
    api.delete(CLUSTER_ROLE, &table).await;
    api.wait_for(CLUSTER_ROLE, &table, restored).await;
    remove(api, &resource).await;
    api.wait_absent(CLUSTER_ROLE, &table).await;
}
