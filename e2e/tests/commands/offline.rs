use e2e::prelude::*;

use crate::support::*;

fn world(namespaces: usize, rest: &[Value]) -> String {
    let tenant = tenant("solar");
    let members = (0..namespaces).map(|at| {
        labelled(
            namespace(&format!("solar-{at}")),
            json!({TENANT_LABEL: "solar"}),
        )
    });
    stream(&[&[tenant], &members.collect::<Vec<_>>()[..], rest].concat())
}

fn generating(template: &str) -> Value {
    global_resource("solar", json!([{"generators": [{"template": template}]}]))
}

#[tokio::test]
async fn many_equal_changes_read_as_one() {
    let plan = offline(
        "",
        world(
            1680,
            &[giving("solar", &[note("note", "for {{namespace}}")])],
        ),
    )
    .await;
    let plan = plan.exits(1).says(&[
        "create   ConfigMap/note in 1,680 namespaces",
        "and 1,675 more",
    ]);
    assert!(plan.stdout.lines().count() < 10);
}

#[tokio::test]
async fn rendered_objects_are_printed_with_secrets_masked_unless_asked() {
    let masked = manifests(&offline("--render", sample()).await.exits(0).stdout);
    let keys: Vec<_> = masked.iter().map(key_of).collect();
    assert_eq!(
        keys,
        [
            "solar-prod/regcred",
            "solar-staging/regcred",
            "wind-prod/regcred"
        ]
    );
    assert_eq!(masked[0]["data"][".dockerconfigjson"], "***");
    let shown = offline("--render --show-secrets -o json", sample())
        .await
        .exits(0)
        .json();
    let value = secret_value(&shown["items"][0], ".dockerconfigjson").unwrap();
    assert!(value.contains("registry.example.com"));
}

#[tokio::test]
async fn templates_are_rendered_and_a_broken_one_fails_the_check() {
    let good = generating(
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: who}, data: {tenant: {{ .tenant.metadata.name | upper }} }}",
    );
    offline("--render", world(1, &[good]))
        .await
        .exits(0)
        .says(&["namespace: solar-0"])
        .says(&["tenant: SOLAR"]);
    for (template, cause) in [("{{ nope }}", "nope"), ("{{ fail \"boom\" }}", "boom")] {
        for flags in ["", "--render"] {
            let ran = offline(flags, world(1, &[generating(template)])).await;
            ran.exits(2)
                .says(&["<stdin>:3"])
                .says(&["generators[0]", cause]);
        }
    }
}

#[tokio::test]
async fn scopes_are_known_for_built_in_kinds_read_from_crds_and_otherwise_assumed() {
    let (widget, gadget) = (
        Kind::new("example.com/v1", "Widget"),
        Kind::new("example.com/v1", "Gadget"),
    );
    let crd = with_spec(open_crd(widget), json!({"scope": "Cluster"}));
    let items = [CLUSTER_ROLE, ROLE, widget, gadget].map(|kind| object(kind, "x", json!({})));
    let ran = offline("--render", world(1, &[crd, giving("solar", &items)]))
        .await
        .exits(0);
    let keys: Vec<_> = manifests(&ran.stdout).iter().map(key_of).collect();
    assert_eq!(keys, ["x", "solar-0/x", "x", "solar-0/x"]);
    ran.says(&["example.com/v1/Gadget is assumed to be namespaced"])
        .never_says(&["Widget is assumed"]);
}

#[tokio::test]
async fn of_two_resources_that_want_one_field_the_weaker_is_refused() {
    let rival = |name| named(giving("solar", &[note("note", name)]), name);
    let strong = with_spec(rival("strong"), json!({"settings": {"force": true}}));
    let plan = offline("", world(1, &[rival("meek"), strong]))
        .await
        .exits(1);
    plan.says(&[
        "create ",
        "text: strong",
        "refused ",
        "meek",
        "conflict with GlobalTenantResource strong",
    ]);
}

#[tokio::test]
async fn a_resource_that_selects_nothing_is_no_change() {
    offline("", world(1, &[giving("other", &[note("note", "x")])]))
        .await
        .exits(0)
        .says(&["No changes."]);
}

#[tokio::test]
async fn resources_of_the_other_api_group_are_not_passed_over_in_silence() {
    let beside = merged(
        giving("solar", &[note("note", "x")]),
        json!({"apiVersion": "tenant-replicator.dev/v1beta2"}),
    );
    let files = world(1, &[beside]);
    offline("", &files)
        .await
        .exits(2)
        .says(&["pass --api-group tenant-replicator.dev"]);
    offline("--api-group tenant-replicator.dev", &files)
        .await
        .exits(1)
        .says(&["1 to create"]);
}
