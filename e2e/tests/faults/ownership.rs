//! What may be overwritten, replaced and deleted, and what must let go.

use crate::rig::*;

#[tokio::test]
async fn a_taken_name_is_refused_reported_and_retried() {
    let rig = Rig::new("taken", 2).await;
    let theirs = rig
        .api
        .create(&secret(&rig.replica(0), &[("value", "theirs")]))
        .await;
    rig.rotate("one").await;
    rig.api.apply(&rig.copier()).await;
    let _controller = rig.start(&[]).await;

    let cause = rig.wait_one_failure(&rig.copier()).await;
    assert!(cause.contains("cannot be adopted"), "{cause}");
    assert_eq!(rig.api.get(SECRET, &rig.replica(0)).await, Some(theirs));
    rig.api.delete(SECRET, &rig.replica(0)).await;
    rig.wait_copies("one").await;
    rig.api.wait_ready(&rig.copier()).await;
}

#[tokio::test]
async fn an_object_swapped_in_under_a_write_or_a_delete_is_untouched() {
    let rig = Rig::new("swapped", 2).await;
    let _controller = rig.replicating(&[]).await;
    let pause = Fault::Delay(Duration::from_secs(3));
    let swap = async |index| {
        rig.api.delete(SECRET, &rig.replica(index)).await;
        rig.api
            .create(&secret(&rig.replica(index), &[("value", "theirs")]))
            .await
    };

    let slow = rig.proxy.inject(pause, |call| call.writes("secrets"));
    rig.rotate("two").await;
    slow.wait_hits(2).await;
    let under_write = swap(0).await;
    rig.api
        .wait_failed(&rig.copier(), "cannot be adopted")
        .await;
    drop(slow);

    let slow = rig.proxy.inject(pause, |call| call.method == "DELETE");
    rig.api.delete(GLOBAL_TENANT_RESOURCE, "swapped").await;
    slow.wait_hits(1).await;
    let under_delete = swap(1).await;
    rig.api.wait_absent(GLOBAL_TENANT_RESOURCE, "swapped").await;
    for theirs in [under_write, under_delete] {
        assert_eq!(rig.api.get(SECRET, &key_of(&theirs)).await, Some(theirs));
    }
}

#[tokio::test]
async fn a_deleted_replica_comes_back_every_time() {
    let rig = Rig::new("phoenix", 1).await;
    let _controller = rig.replicating(&[]).await;
    for _ in 0..12 {
        rig.api.delete(SECRET, &rig.replica(0)).await;
        rig.wait_copies("one").await;
    }
}

#[tokio::test]
async fn an_edit_creates_the_new_object_before_it_removes_the_old() {
    let rig = Rig::new("renamed", 2).await;
    let _controller = rig.replicating(&[]).await;
    let outage = rig
        .proxy
        .inject(Fault::Refuse(500), |call| call.writes("configmaps"));
    rig.api
        .apply(&rig.resource("renamed", raw(CONFIG_MAP, "regcred", "two")))
        .await;
    rig.api.wait_failed(&rig.copier(), "500").await;
    rig.stays_exactly(&rig.copies("one")).await;
    drop(outage);
    rig.wait_exactly(&Contents::default().with(CONFIG_MAP, &rig.targets, "regcred", "two"))
        .await;
}

fn frozen(kind: Kind<'_>, data: Value) -> Value {
    object(kind, "frozen", json!({"immutable": true, "data": data}))
}

#[tokio::test]
async fn immutable_replicas_are_recreated_but_only_for_a_valid_replacement() {
    let rig = Rig::new("frozen", 1).await;
    let version = |key: &str, value: &str| {
        let binding = merged(
            cluster_role_binding("frozen", value, "someone"),
            json!({"kind": "RoleBinding"}),
        );
        let items = [
            frozen(SECRET, json!({key: base64(value)})),
            frozen(CONFIG_MAP, json!({key: value})),
            binding,
        ];
        rig.resource("frozen", raw_items(&items))
    };
    let _controller = rig.start(&[]).await;
    for role in ["view", "edit"] {
        rig.api
            .wait_ready(&rig.api.apply(&version("value", role)).await)
            .await;
    }
    let wanted = Contents::default().with(SECRET, &rig.targets, "frozen", "edit");
    let wanted = wanted.with(CONFIG_MAP, &rig.targets, "frozen", "edit");
    rig.wait_exactly(&wanted).await;
    let binding = rig.api.wait_present(ROLE_BINDING, "frozen-0/frozen").await;
    assert_eq!(binding["roleRef"]["name"], "edit");

    let invalid = rig.api.apply(&version("not a valid key", "edit")).await;
    rig.api
        .wait_failed(&invalid, "applying of 2 resources failed")
        .await;
    rig.stays_exactly(&wanted).await;
}

#[tokio::test]
async fn an_immutable_field_of_another_kind_is_reported_and_the_object_kept() {
    let claim = Kind::new("v1", "PersistentVolumeClaim");
    let rig = Rig::new("volume", 1).await;
    let version = |mode: &str| {
        let spec = json!({"accessModes": [mode], "resources": {"requests": {"storage": "1Gi"}}});
        rig.resource(
            "volume",
            raw_items(&[object(claim, "data", json!({"spec": spec}))]),
        )
    };
    let _controller = rig.start(&[]).await;
    rig.api
        .wait_ready(&rig.api.apply(&version("ReadWriteOnce")).await)
        .await;
    let before = rig.api.get(claim, "volume-0/data").await.unwrap();

    rig.api
        .wait_failed(&rig.api.apply(&version("ReadWriteMany")).await, "immutable")
        .await;
    assert_eq!(rig.api.get(claim, "volume-0/data").await, Some(before));
}

#[tokio::test]
async fn no_finalizer_outlives_its_tenant_or_holds_a_namespace() {
    let rig = Rig::new("letting-go", 3).await;
    let mut bindings = Vec::new();
    let [evicted, orphaned] = [0, 1].map(|index| format!("{}/local", rig.targets[index]));
    let _controller = rig.start(&[]).await;
    for (index, key) in [&evicted, &orphaned].into_iter().enumerate() {
        bindings.push(rig.empower(&rig.targets[index]).await);
        let resource = tenant_resource(key, json!([raw(SECRET, &format!("from-{index}"), "one")]));
        rig.api.wait_ready(&rig.api.apply(&resource).await).await;
    }
    for (kind, key) in [(NAMESPACE, "letting-go-2"), (SECRET, "letting-go-2/from-0")] {
        assert_eq!(
            rig.api.get(kind, key).await.unwrap()["metadata"]["finalizers"],
            Value::Null
        );
    }

    // The namespace controller removes an account's rights and its resources in no order.
    rig.api.delete(CLUSTER_ROLE_BINDING, &bindings[0]).await;
    let account = rig
        .api
        .impersonating("system:serviceaccount:letting-go-0:default", &[]);
    eventually("the rights to lapse", async || {
        account.try_list(&SECRET.all()).await.is_err()
    })
    .await;
    rig.api.delete(NAMESPACE, &rig.targets[0]).await;
    rig.api.delete(TENANT_RESOURCE, &evicted).await;
    rig.api.wait_absent(TENANT_RESOURCE, &evicted).await;
    assert!(rig.api.get(SECRET, "letting-go-2/from-0").await.is_some());
    eventually("an Event about what was left", async || {
        let events = rig.api.list(&EVENT.all()).await;
        events
            .iter()
            .any(|event| event["type"] == "Warning" && event.to_string().contains("from-0"))
    })
    .await;

    rig.api.delete(TENANT, "letting-go").await;
    rig.api.delete(TENANT_RESOURCE, &orphaned).await;
    rig.api.wait_absent(TENANT_RESOURCE, &orphaned).await;
    assert_eq!(rig.api.get(SECRET, "letting-go-2/from-1").await, None);
}

#[tokio::test]
async fn another_api_version_of_an_item_recreates_nothing() {
    let rig = Rig::new("versioned", 1).await;
    let kind = |version| Kind::new(version, "HorizontalPodAutoscaler");
    let resource = |version, max: u8| {
        let spec = json!({"maxReplicas": max, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}});
        rig.resource(
            "versioned",
            raw_items(&[object(kind(version), "web", json!({"spec": spec}))]),
        )
    };
    let _controller = rig.start(&[]).await;
    let mut uids = Vec::new();
    for (version, max) in [("autoscaling/v1", 2), ("autoscaling/v2", 3)] {
        rig.api
            .wait_ready(&rig.api.apply(&resource(version, max)).await)
            .await;
        let live = rig.api.get(kind(version), "versioned-0/web").await.unwrap();
        assert_eq!(live["spec"]["maxReplicas"], max);
        uids.push(uid(&live).clone());
    }
    assert_eq!(uids[0], uids[1]);
}

#[tokio::test]
async fn two_items_on_one_immutable_object_do_not_replace_each_other() {
    let rig = Rig::new("petrified", 1).await;
    let _controller = rig.start(&[]).await;
    let items = ["a", "b"].map(|key| frozen(CONFIG_MAP, json!({key: "1"})));
    let resource = rig.resource("petrified", raw_items(&items));
    rig.api.apply(&resource).await;
    rig.api.wait_failed(&resource, "immutable").await;
    let live = rig.api.get(CONFIG_MAP, "petrified-0/frozen").await;
    assert_eq!(live.unwrap()["data"], json!({"a": "1"}));
    let calls = rig.proxy.take_calls();
    assert!(calls.iter().all(|call| call.method != "DELETE"));
}
