//! A value that cannot work, stages and pauses, as every view tells of them.

use e2e::prelude::*;
use e2e::transport::Certificate;

use crate::support::*;

const SOURCE: &str = "solar-system/regcred";

/// One key of the Secret `name`, in each namespace.
pub async fn copies(api: &Client, namespaces: &[String], name: &str, key: &str) -> Vec<String> {
    let mut values = Vec::new();
    for namespace in namespaces {
        let copy = api.get(SECRET, &format!("{namespace}/{name}")).await;
        values.push(
            copy.and_then(|copy| secret_value(&copy, key))
                .unwrap_or_default(),
        );
    }
    values
}

pub async fn wait_condition(api: &Client, resource: &Value, name: &str, text: &str) -> String {
    let message = |live: &Value| {
        condition(live, name)["message"]
            .as_str()
            .unwrap_or_default()
            .to_owned()
    };
    let key = key_of(resource);
    message(
        &api.wait_for(Kind::of(resource), &key, |live| {
            message(live).contains(text)
        })
        .await,
    )
}

pub async fn wait_metric(controller: &Controller, name: &str, labels: &[(&str, &str)], value: f64) {
    let name = format!("tenant_replicator_{name}");
    eventually(&format!("{name} to be {value}"), async || {
        controller.metrics().await.sum(&name, labels) == value
    })
    .await;
}

#[tokio::test]
async fn a_pull_secret_without_a_login_replaces_no_copy_however_it_is_given() {
    let plane = ControlPlane::start().await;
    let (api, user) = (&plane.admin, User::admin(&plane));
    let mut namespaces = api.add_tenant("solar", 2).await;
    let command = plane.controller();
    let mut controller = command.start().await;
    let (good, bad) = (
        login("r.example", "first"),
        r#"{"auth":{"r.example":{"password":"hunter2"}}}"#,
    );
    let giving = |raw: &str| {
        let mut generated = pull_secret("generated", "");
        generated["data"][DOCKER_CONFIG] =
            "{{ index (first .found).data `.dockerconfigjson` }}".into();
        let context = json!({"resources": [{"index": "found", "kind": "Secret", "namespace": "solar-system", "name": "regcred"}]});
        let generator =
            json!({"context": context, "generators": [{"template": generated.to_string()}]});
        global_resource(
            "solar",
            json!([
                copy_of(SECRET, SOURCE),
                raw_items(&[pull_secret("raw", raw)]),
                generator
            ]),
        )
    };
    api.apply(&pull_secret(SOURCE, &good)).await;
    apply_ready(api, &giving(&good), 6).await;

    let slip = [pull_secret(SOURCE, bad), giving("{}")];
    user.plan("", &slip)
        .await
        .exits(1)
        .says(&["refused", "has no login", "6 refused"])
        .never_says(&["--id", "hunter2"]);
    api.apply_all(&slip).await;
    let failed = api
        .wait_failed(&slip[1], "applying of 6 resources failed")
        .await;
    assert!(!failed["status"].to_string().contains("hunter2"));
    user.run("status solar").await.says(&[
        "6 failed",
        "the copy keeps its value, because the pull secret has no login",
        "approve solar --id v",
    ]);
    user.run("explain -n solar-1")
        .await
        .says(&["failed", "has no login"]);

    api.add_namespace("solar-new", "solar").await;
    api.wait_present(SECRET, "solar-new/regcred").await;
    controller.kill();
    let controller = command.start().await;
    wait_metric(&controller, "replicas", &[("state", "failed")], 6.0).await;
    for name in ["regcred", "raw", "generated"] {
        assert_eq!(
            copies(api, &namespaces, name, DOCKER_CONFIG).await,
            [&*good; 2]
        );
    }
    assert!(controller.page_state().await.contains("has no login"));

    user.run("approve solar --id v0000000000")
        .await
        .exits(2)
        .says(&["nothing is approved"]);
    user.run("approve solar")
        .await
        .exits(0)
        .says(&["update", "Approved: 6 replicas"]);
    api.wait_ready(&slip[1]).await;
    namespaces.push("solar-new".into());
    assert_eq!(
        copies(api, &namespaces, "generated", DOCKER_CONFIG).await,
        [bad; 3]
    );
    assert_eq!(
        copies(api, &namespaces, "raw", DOCKER_CONFIG).await,
        ["{}"; 3]
    );
    assert!(!controller.logs().contains("hunter2"));
}

#[tokio::test]
async fn a_certificate_that_is_not_its_keys_is_held_until_the_source_is_mended_and_its_expiry_shows()
 {
    let plane = ControlPlane::start().await;
    let (api, user) = (&plane.admin, User::admin(&plane));
    let namespaces = api.add_tenant("solar", 1).await;
    let controller = plane.controller().start().await;
    let source = |certificate: &str, key: &str| {
        merged(
            secret(
                "solar-system/tls",
                &[("tls.crt", certificate), ("tls.key", key)],
            ),
            json!({"type": "kubernetes.io/tls"}),
        )
    };
    let [old, new] = [(); 2].map(|()| Certificate::generate());
    let resource = global_resource("solar", json!([copy_of(SECRET, "solar-system/tls")]));
    api.apply(&source(&old.cert_pem, &old.key_pem)).await;
    apply_ready(api, &resource, 1).await;
    user.run("status")
        .await
        .says(&["the certificate of Secret solar-system/tls is valid until 4096-01-01T00:00:00Z"]);
    let labels = [("name", "solar"), ("source", "Secret solar-system/tls")];
    wait_metric(
        &controller,
        "certificate_expiry_timestamp_seconds",
        &labels,
        67_090_118_400.0,
    )
    .await;

    let mut expired = rcgen::CertificateParams::default();
    expired.not_after = rcgen::date_time_ymd(2020, 1, 1);
    let expired = expired
        .self_signed(&rcgen::KeyPair::from_pem(&old.key_pem).unwrap())
        .unwrap()
        .pem();
    for (certificate, cause) in [
        (&*new.cert_pem, "is not that of tls.key"),
        (&expired, "has expired"),
        ("", "not a certificate"),
    ] {
        api.apply(&source(certificate, &old.key_pem)).await;
        api.wait_failed(&resource, cause).await;
        assert_eq!(
            copies(api, &namespaces, "tls", "tls.crt").await,
            [&*old.cert_pem]
        );
    }
    api.apply(&source(&new.cert_pem, &new.key_pem)).await;
    api.wait_ready(&resource).await;
    assert_eq!(
        copies(api, &namespaces, "tls", "tls.crt").await,
        [new.cert_pem]
    );
}

#[tokio::test]
async fn an_edit_goes_by_stages_and_every_view_says_what_comes_next() {
    let plane = ControlPlane::start().await;
    let (api, user) = (&plane.admin, User::admin(&plane));
    let namespaces = api.add_tenant("solar", 12).await;
    let controller = plane.controller().start().await;
    let canary = json!({"matchLabels": {"kubernetes.io/metadata.name": "solar-0"}});
    let stages =
        json!([{"namespaceSelector": canary, "wait": "1h"}, {"share": "50%", "wait": "approval"}]);
    let version = |value| {
        with_spec(
            giving("solar", &[secret("key", &[("v", value)])]),
            json!({"rollout": {"stages": stages}}),
        )
    };
    let versions = async || copies(api, &namespaces, "key", "v").await.concat();
    apply_ready(api, &version("1"), 12).await;

    let planned = user.plan("", &[version("2")]).await.exits(1);
    planned
        .says(&[
            "update   Secret/key in solar-0",
            "waits for stage 2",
            "waits for stage 3",
            "1 to update, 11 pending",
        ])
        .never_says(&["--id"]);
    let resource = api.apply(&version("2")).await;
    let told = wait_condition(
        api,
        &resource,
        "RollingOut",
        "stage 1 of 3 has changed 1 replica; stage 2 begins at 2",
    )
    .await;
    let live = api.get(GLOBAL_TENANT_RESOURCE, "solar").await.unwrap();
    assert_eq!(
        (versions().await, &condition(&live, "Ready")["status"]),
        ("211111111111".into(), &json!("Unknown"))
    );
    user.run("status solar").await.says(&[
        "1 of 12 in place, 11 pending",
        "waits for stage 2",
        &told,
    ]);
    user.run("explain -n solar-0").await.says(&["in place"]);
    user.run("explain -n solar-1")
        .await
        .says(&["pending", "waits for stage", &told]);
    user.run("wait -n solar-1 --timeout 0")
        .await
        .exits(0)
        .says(&["is there, and waits for stage"]);
    wait_metric(
        &controller,
        "rollout_stage",
        &[
            ("name", "solar"),
            ("state", "Waiting"),
            ("ready", "unknown"),
        ],
        1.0,
    )
    .await;
    let (metrics, page) = (controller.metrics().await, controller.page_state().await);
    let at = |event| {
        metrics.sum(
            "tenant_replicator_rollout_stage_timestamp_seconds",
            &[("event", event)],
        )
    };
    assert_eq!(at("next") - at("done"), 3600.0);
    assert_eq!(
        metrics.values("tenant_replicator_oldest_pending_seconds", &[]),
        [0.0]
    );
    assert_eq!(
        metrics.values("tenant_replicator_replicas", &[("state", "staged")]),
        [11.0]
    );
    assert!(
        page.contains(r#""state":"RollingOut""#) && page.contains(&told),
        "{page}"
    );

    // Longer than any write may take, so that the histogram would show it.
    tokio::time::sleep(Duration::from_millis(2600)).await;
    user.run("approve solar")
        .await
        .exits(0)
        .says(&["Approved: the next stage will begin", "stage 2 of 3"]);
    wait_condition(api, &resource, "RollingOut", "stage 2 of 3 has changed").await;
    // The names decide, so a release that hashed them otherwise would move a user's canaries.
    assert_eq!(versions().await, "211212122111");
    let stale = told.trim_end_matches('`').rsplit(' ').next().unwrap();
    user.run(&format!("approve solar --id {stale}"))
        .await
        .exits(2);
    user.run("approve solar").await.exits(0);
    let live = api.wait_ready(&resource).await;
    assert_eq!(
        (versions().await, condition(&live, "RollingOut")),
        ("2".repeat(12), &Value::Null)
    );
    let metrics = controller.metrics().await;
    let within = |bound| {
        metrics.sum(
            "tenant_replicator_replication_latency_seconds_bucket",
            &[("le", bound)],
        )
    };
    assert_eq!((within("2.5"), within("+Inf")), (24.0, 24.0));
}

#[tokio::test]
async fn a_stage_that_cannot_be_read_is_refused_with_its_field() {
    for (stage, cause) in [
        (
            json!({"share": "25%", "wait": "10"}),
            "stages[0].wait: \"10\" is neither a duration",
        ),
        (json!({"wait": "1m"}), "stages[0] needs either share"),
        (
            json!({"share": "25%", "tenantSelector": {}, "wait": "1m"}),
            "stages[0] needs either share",
        ),
        (
            json!({"share": "60%", "wait": "1m"}),
            "stages[1].share: the shares add up to 120%",
        ),
        (
            json!({"shares": "25%", "wait": "1m"}),
            "did you mean share?",
        ),
    ] {
        let resource = with_spec(
            giving("solar", &[note("note", "x")]),
            json!({"rollout": {"stages": [stage, stage]}}),
        );
        offline("", stream(&[tenant("solar"), resource]))
            .await
            .exits(2)
            .says(&[cause]);
    }
}

#[tokio::test]
async fn stages_are_refused_beside_a_template_that_reads_the_clock() {
    let template = note("note", "{{ now | unixEpoch }}").to_string();
    let resource = with_spec(
        global_resource("solar", json!([{"generators": [{"template": template}]}])),
        json!({"rollout": {"stages": [{"share": "25%", "wait": "1m"}]}}),
    );
    offline("", stream(&[tenant("solar"), resource]))
        .await
        .exits(2)
        .says(&["spec.rollout.stages: resources[0] renders anew"]);
}

#[tokio::test]
async fn a_source_that_has_lost_its_type_replaces_no_pull_secret_until_that_is_approved() {
    let cluster = shared().await;
    let (api, source) = (&cluster.admin, "untyped-system/regcred");
    let (namespaces, good) = (
        api.add_tenant("untyped", 2).await,
        login("r.example", "first"),
    );
    let resource = global_resource("untyped", json!([copy_of(SECRET, source)]));
    api.apply(&pull_secret(source, &good)).await;
    apply_ready(api, &resource, 2).await;
    api.delete(SECRET, source).await;
    api.apply(&secret(source, &[(DOCKER_CONFIG, "other")]))
        .await;
    api.wait_failed(&resource, "applying of 2 resources failed")
        .await;
    api.wait_failed(&resource, "lacks the type of a pull secret")
        .await;
    assert_eq!(
        copies(api, &namespaces, "regcred", DOCKER_CONFIG).await,
        [&*good; 2]
    );
    User::admin(&cluster).run("approve untyped").await.exits(0);
    api.wait_ready(&resource).await;
    assert_eq!(
        copies(api, &namespaces, "regcred", DOCKER_CONFIG).await,
        ["other"; 2]
    );
}

#[tokio::test]
async fn a_pause_outlasts_the_manifest_being_applied_again() {
    let plane = ControlPlane::start().await;
    let (api, user) = (&plane.admin, User::admin(&plane));
    let namespaces = api.add_tenant("solar", 2).await;
    let controller = plane.controller().start().await;
    let resource = with_spec(
        global_resource("solar", json!([copy_of(SECRET, SOURCE)])),
        json!({"cordoned": false}),
    );
    api.apply(&secret(SOURCE, &[("v", "1")])).await;
    apply_ready(api, &resource, 2).await;

    user.run("pause solar")
        .await
        .exits(0)
        .says(&["is paused", "tenant-replicator resume solar"]);
    api.apply(&secret(SOURCE, &[("v", "2")])).await;
    let live = api.apply(&resource).await;
    // Flux takes over, and so removes, what a manager of such a name has set.
    let managers = elements(&live["metadata"]["managedFields"]).iter();
    let holders = managers.filter(|entry| {
        entry["fieldsV1"]
            .to_string()
            .contains("tenant-replicator.dev/paused")
    });
    assert_eq!(
        Vec::from_iter(holders.map(|entry| &entry["manager"])),
        ["tenant-replicator"]
    );
    wait_metric(&controller, "paused_replicas", &[("name", "solar")], 2.0).await;
    assert_eq!(copies(api, &namespaces, "regcred", "v").await, ["1"; 2]);
    user.run("status solar").await.says(&[
        "2 held",
        "the resource is paused; go on with `tenant-replicator resume solar`",
    ]);

    user.run("resume solar")
        .await
        .exits(0)
        .says(&["is at work"]);
    user.run("status solar --watch").await.exits(0);
    assert_eq!(copies(api, &namespaces, "regcred", "v").await, ["2"; 2]);
    wait_metric(&controller, "paused_replicas", &[], 0.0).await;
}
