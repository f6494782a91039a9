//! Sources that vanish, clash, or carry things that must not be copied.

use std::time::Instant;

use crate::rig::*;

#[tokio::test]
async fn a_copy_carries_no_tracking_marks_owners_or_finalizers() {
    let rig = Rig::new("tracked", 1).await;
    let owner = rig.api.get(NAMESPACE, "tracked-system").await.unwrap();
    let metadata = json!({
        "labels": {"kept": "yes", "kustomize.toolkit.fluxcd.io/name": "a", "kapp.k14s.io/app": "1"},
        "annotations": {"kept": "yes", "argocd.argoproj.io/tracking-id": "a", "meta.helm.sh/release-name": "a"},
        "ownerReferences": [{"apiVersion": "v1", "kind": "Namespace", "name": "tracked-system", "uid": uid(&owner)}],
        "finalizers": ["example.com/hold"],
    });
    let source = object(
        SECRET,
        &rig.source("regcred"),
        json!({"metadata": metadata}),
    );
    rig.api.with_manager("helm").apply(&source).await;
    let _controller = rig.replicating(&[]).await;

    let mut copy = rig.wait_value(&rig.replica(0), "one").await["metadata"].take();
    assert_eq!(
        [&copy["labels"]["kept"], &copy["annotations"]["kept"]],
        ["yes", "yes"]
    );
    copy["managedFields"].take();
    for foreign in [
        "fluxcd",
        "kapp",
        "argocd",
        "helm",
        "ownerReferences",
        "finalizers",
    ] {
        assert!(!copy.to_string().contains(foreign), "{foreign} in {copy}");
    }
}

#[tokio::test]
async fn a_source_may_come_late_or_be_replaced_and_is_pruned_only_after_the_grace() {
    let rig = Rig::new("grace", 2).await;
    let _controller = rig.start(&["--source-grace", "6s"]).await;
    let resource = rig.api.apply(&never_holding(rig.copier())).await;
    rig.api.wait_failed(&resource, "nothing to copy").await;
    rig.rotate("one").await;
    rig.wait_copies("one").await;
    let before = rig.wait_value(&rig.replica(0), "one").await;

    rig.api.delete(SECRET, &rig.source("regcred")).await;
    rig.stays_exactly(&rig.copies("one")).await;
    rig.rotate("two").await;
    assert_eq!(
        uid(&rig.wait_value(&rig.replica(0), "two").await),
        uid(&before)
    );

    let deleted = Instant::now();
    rig.api.delete(SECRET, &rig.source("regcred")).await;
    rig.wait_exactly(&Contents::default()).await;
    assert!(deleted.elapsed() >= Duration::from_secs(6));
}

#[tokio::test]
async fn another_tools_braces_are_left_alone() {
    let rig = Rig::new("braces", 1).await;
    let rule = "{{ $labels.pod }} {{ .Value | humanize }} {{unclosed";
    let item = raw(
        CONFIG_MAP,
        "alert",
        &format!("{{{{ namespace }}}} {{{{tenant.name}}}} {rule}"),
    );
    rig.api.apply(&rig.resource("braces", item)).await;
    let _controller = rig.start(&[]).await;
    let rendered = format!("braces-0 braces {rule}");
    rig.wait_exactly(&Contents::default().with(CONFIG_MAP, &rig.targets, "alert", &rendered))
        .await;
}

#[tokio::test]
async fn a_service_account_token_is_refused_and_a_service_gets_its_own_address() {
    let service = Kind::new("v1", "Service");
    let rig = Rig::new("allocated", 1).await;
    let token = object(
        SECRET,
        &rig.source("token"),
        json!({"type": "kubernetes.io/service-account-token"}),
    );
    rig.api
        .create(&annotated(
            token,
            "kubernetes.io/service-account.name",
            "robot",
        ))
        .await;
    let spec = json!({"spec": {"type": "NodePort", "ports": [{"port": 80}]}});
    let original = rig
        .api
        .create(&object(service, &rig.source("web"), spec))
        .await;
    let tokens = rig
        .api
        .apply(&rig.resource("tokens", copy_of(SECRET, &rig.source("token"))))
        .await;
    let services = rig
        .api
        .apply(&rig.resource("services", copy_of(service, &rig.source("web"))))
        .await;
    let _controller = rig.start(&[]).await;

    rig.api
        .wait_failed(&tokens, "a service-account token cannot be copied")
        .await;
    assert_eq!(rig.api.get(SECRET, "allocated-0/token").await, None);
    rig.api.wait_ready(&services).await;
    let copy = rig.api.get(service, "allocated-0/web").await.unwrap();
    for allocated in ["/spec/clusterIP", "/spec/ports/0/nodePort"] {
        assert_ne!(
            copy.pointer(allocated).unwrap(),
            original.pointer(allocated).unwrap()
        );
    }
}

#[tokio::test]
async fn two_sources_of_one_name_have_a_fixed_winner_and_a_replica_is_no_source() {
    let rig = Rig::new("clash", 2).await;
    let shared = json!({"shared": "yes"});
    let source = |key: &str, value| labelled(secret(key, &[("value", value)]), shared.clone());
    rig.api
        .apply_all(&[
            source(&rig.replica(0), "inside"),
            source(&rig.source("regcred"), "outside"),
        ])
        .await;
    // The copies are given the label that the selector asks for, so they would match it too.
    let sources =
        json!({"apiVersion": "v1", "kind": "Secret", "selector": {"matchLabels": shared}});
    let block = json!({"namespacedItems": [sources], "additionalMetadata": {"labels": shared}});
    rig.api
        .apply(&never_holding(rig.resource("clash", block)))
        .await;
    let _controller = rig.start(&["--source-grace", "0s"]).await;

    let inside = Contents::default().with(SECRET, &rig.targets[..1], "regcred", "inside");
    rig.wait_exactly(&inside.with(SECRET, &rig.targets[1..], "regcred", "outside"))
        .await;
    let reported = |live: &Value| condition(live, "SourceClash")["status"] == "True";
    rig.api
        .wait_for(GLOBAL_TENANT_RESOURCE, "clash", reported)
        .await;
    let writes = rig.wait_quiet().await;
    assert_eq!(
        writes
            .iter()
            .filter(|call| call.is_write() && call.touches("clash-1"))
            .count(),
        1
    );

    rig.api.delete(SECRET, &rig.replica(0)).await;
    rig.api.delete(SECRET, &rig.source("regcred")).await;
    rig.wait_exactly(&Contents::default()).await;
}

/// The source's first list must arrive while the targets are being planned, a slice at a time.
#[tokio::test]
async fn targets_planned_before_their_source_was_listed_are_not_forgotten() {
    let rig = Rig::new("early", 20).await;
    let _controller = rig.start(&[]).await;
    rig.rotate("one").await;
    let pause = Fault::Delay(Duration::from_millis(50));
    let _slow = rig.proxy.inject(pause, |call| call.touches("early-system"));
    // A slow template that renders nothing spreads the planning out. It names the namespace,
    // so that no target can use another's result.
    let blocks = json!([
        generator("{{ range until 10000 }}{{ $_ := $.namespace }}{{ end }}"),
        copy_of(SECRET, &rig.source("regcred")),
    ]);
    rig.api
        .apply(&with_spec(rig.copier(), json!({"resources": blocks})))
        .await;
    rig.wait_copies("one").await;
}

#[tokio::test]
async fn a_random_template_that_reads_its_own_output_is_written_once() {
    let rig = Rig::new("ouroboros", 1).await;
    let template = "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {value: a{{ randAlpha 8 }} }}";
    let context = json!({"context": {"resources": [{"kind": "Secret", "name": "db"}]}});
    let resource = rig.resource("ouroboros", merged(generator(template), context));
    let _controller = rig.start(&[]).await;
    rig.api.wait_ready(&rig.api.apply(&resource).await).await;
    let writes = rig.wait_quiet().await;
    assert_eq!(writes.iter().filter(|call| call.touches("db")).count(), 1);
}

#[tokio::test]
async fn a_tenant_resource_starts_no_watch_on_the_whole_clusters_secrets() {
    let rig = Rig::new("nosy", 2).await;
    rig.empower("nosy-0").await;
    let block = merged(
        generator(""),
        json!({"context": {"resources": [{"kind": "Secret"}]}}),
    );
    let _controller = rig.start(&[]).await;
    rig.api
        .wait_ready(
            &rig.api
                .apply(&tenant_resource("nosy-0/main", json!([block])))
                .await,
        )
        .await;
    let calls = rig.proxy.take_calls();
    assert!(
        calls
            .iter()
            .any(|call| call.path == "/api/v1/namespaces/nosy-1/secrets")
    );
    assert!(!calls.iter().any(|call| call.path == "/api/v1/secrets"));
}

#[tokio::test]
async fn a_kind_that_may_not_be_watched_is_polled_and_a_condition_says_so() {
    let rig = Rig::new("polled", 1).await;
    let _refused = rig.proxy.inject(Fault::Refuse(403), |call| {
        call.is_watch() && call.touches("secrets")
    });
    rig.rotate("one").await;
    rig.api
        .apply(&with_spec(rig.copier(), json!({"resyncPeriod": "1s"})))
        .await;
    let _controller = rig.start(&[]).await;
    let polling = |live: &Value| condition(live, "Polling")["reason"] == "WatchRefused";
    rig.api
        .wait_for(GLOBAL_TENANT_RESOURCE, "polled", polling)
        .await;
    rig.wait_copies("one").await;

    rig.rotate("two").await;
    rig.wait_copies("two").await;
    rig.api.delete(SECRET, &rig.replica(0)).await;
    rig.wait_copies("two").await;
    rig.api.delete(GLOBAL_TENANT_RESOURCE, "polled").await;
    rig.wait_exactly(&Contents::default()).await;
}

#[tokio::test]
async fn the_keys_to_strip_can_be_chosen() {
    let rig = Rig::new("stripped", 1).await;
    let labels =
        json!({"example.com/a": "1", "exact": "1", "exactly": "1", "kapp.k14s.io/app": "1"});
    let source = labelled(secret(&rig.source("regcred"), &[]), labels);
    rig.api.with_manager("author").apply(&source).await;
    let _controller = rig
        .replicating(&["--strip-keys", "example.com/*,exact"])
        .await;
    let copy = rig.wait_value(&rig.replica(0), "one").await;
    let ours = "replications";
    assert_eq!(
        copy["metadata"]["labels"],
        json!({"exactly": "1", "kapp.k14s.io/app": "1", CREATED_BY: ours, MANAGED_BY: ours})
    );
}
