use e2e::prelude::*;

use crate::support::*;

#[tokio::test]
async fn each_resource_that_gives_nothing_says_what_stops_it() {
    let cluster = shared().await;
    let (api, user) = (&cluster.admin, User::admin(&cluster));
    api.add_tenant("why", 2).await;
    api.apply(&note("why-0/taken", "theirs")).await;
    let resource = |name: &str, spec| {
        named(
            with_spec(giving("why", &[note(name, "x")]), spec),
            &format!("why-{name}"),
        )
    };
    let blocks = |block: Value| json!({"resources": [block]});
    let cases = [
        ("fine", json!({}), true, "inPlace"),
        ("taken", json!({}), true, "exists and cannot be adopted"),
        (
            "tenant",
            json!({"tenantSelector": {"matchLabels": {"team": "else"}}}),
            false,
            "does not match Tenant why, which has team=why",
        ),
        (
            "block",
            blocks(json!({"namespaceSelector": {"matchLabels": {"env": "prod"}}})),
            false,
            "does not match the namespace, which has no label env",
        ),
        (
            "after",
            json!({"dependsOn": [{"name": "why-taken"}]}),
            true,
            "dependency why-taken not ready",
        ),
        (
            "orphan",
            json!({"dependsOn": [{"name": "why-none"}]}),
            true,
            "dependency why-none not found",
        ),
        ("paused", json!({"cordoned": true}), true, "cordoned"),
        (
            "broken",
            blocks(json!({"generators": [{"template": "{{ fail \"boom\" }}"}]})),
            true,
            "boom",
        ),
        (
            "empty",
            blocks(copy_of(SECRET, "why-system/none")),
            true,
            "looks for Secret/none in why-system",
        ),
    ];
    for (name, spec, ..) in &cases {
        api.apply(&resource(name, spec.clone())).await;
    }
    api.wait_present(CONFIG_MAP, "why-0/fine").await;
    api.wait_present(CONFIG_MAP, "why-1/after").await;
    let data = user.run("explain -n why-0 -o json").await.exits(0).json();
    for (name, _, reaches, cause) in cases {
        let mut reports = elements(&data["resources"]).iter();
        let report = reports
            .find(|report| report["resource"] == format!("GlobalTenantResource why-{name}"))
            .unwrap();
        assert!(
            report["reaches"] == reaches && report.to_string().contains(cause),
            "{report}"
        );
    }
    let one = user.run("explain -n why-1 cm/after").await.exits(0);
    one.says(&[
        "belongs to tenant why",
        "why-after reaches it\n  in place ConfigMap/after",
        "it gives no ConfigMap/after",
    ])
    .never_says(&["ConfigMap/fine"]);
    let outside = user.run("explain -n why-system").await.exits(0);
    outside.says(&[
        "why-fine does not reach it\n  the namespace has no label capsule.clastix.io/tenant",
    ]);
    user.run("explain -n why-9")
        .await
        .exits(2)
        .says(&["namespace why-9 not found"]);
}
