//! `settings.takeOver`, on copies that are written as reflector and kubernetes-replicator write them.

use e2e::prelude::*;

use crate::case::*;

pub const REFLECTOR: &str = "reflector.v1.k8s.emberstack.com";
pub const REPLICATOR: &str = "replicator.v1.mittwald.de";
const FIRST: &[(&str, &str)] = &[("token", "one"), ("retired", "x")];

pub fn annotated(object: Value, tool: &str, pairs: &[(&str, &str)]) -> Value {
    let prefixed = |(name, value): &(&str, &str)| (format!("{tool}/{name}"), json!(value));
    let annotations: Value = pairs.iter().map(prefixed).collect();
    merged(object, json!({"metadata": {"annotations": annotations}}))
}

fn taking_over(resource: Value) -> Value {
    with_spec(resource, json!({"settings": {"takeOver": true}}))
}

fn version_of(object: &Value) -> &str {
    object["metadata"]["resourceVersion"].as_str().unwrap()
}

fn reflected(key: &str, source: &str) -> Value {
    let marks = [
        ("auto-reflects", "True"),
        ("reflects", source),
        ("reflected-version", "7"),
        ("reflected-at", "2026-01-01T00:00:00.0000000+00:00"),
    ];
    annotated(secret(key, FIRST), REFLECTOR, &marks)
}

fn replicated(copy: Value, version: &str) -> Value {
    let marks = [
        ("replicated-at", "2026-01-01T00:00:00Z"),
        ("replicated-from-version", version),
        ("replicated-keys", "retired,token"),
    ];
    annotated(copy, REPLICATOR, &marks)
}

#[tokio::test]
async fn reflected_pushed_and_pulled_copies_become_ours_in_place_and_are_pruned() {
    let case = Case::global("inherit").await;
    let (origin, [auto, pushed, pulled]) = (case.source("regcred"), case.keys("regcred"));
    let source = case.apply(&secret(&origin, FIRST)).await;
    let tool = case.with_manager("old-tool");
    tool.create(&reflected(&auto, &origin)).await;
    let copy = replicated(secret(&pushed, FIRST), version_of(&source));
    tool.create(&labelled(copy, json!({"outdated": "yes"})))
        .await;
    let placeholder = secret(&pulled, &[("token", ""), ("own", "kept")]);
    let placeholder = annotated(placeholder, REPLICATOR, &[("replicate-from", &origin)]);
    case.apply(&labelled(placeholder, json!({"own": "kept"})))
        .await;
    let filled = replicated(secret(&pulled, FIRST), version_of(&source));
    tool.patch(SECRET, &pulled, &filled).await;
    let uids = case.uids(SECRET, "regcred").await;

    let resource = case.resource(json!([copy_of(SECRET, &origin)]));
    case.fails(&resource, "settings.takeOver").await;
    let live = case.ready(&taking_over(resource.clone())).await;
    for entry in entries(&live) {
        assert_eq!(entry["status"]["created"], true, "{entry}");
    }
    case.apply(&secret(&origin, &[("token", "two")])).await;
    for key in [&auto, &pushed, &pulled] {
        let rotated = |copy: &Value| secret_value(copy, "token").as_deref() == Some("two");
        let copy = case.wait_for(SECRET, key, rotated).await;
        assert_created(&copy);
        let text = copy.to_string();
        for gone in [REFLECTOR, REPLICATOR, "old-tool", "retired", "outdated"] {
            assert!(!text.contains(gone), "{gone} in {text}");
        }
        let own = (secret_value(&copy, "own"), labels_of(&copy).get("own"));
        assert_eq!([own.0.is_some(), own.1.is_some()], [*key == pulled; 2]);
    }
    assert_eq!(case.uids(SECRET, "regcred").await, uids);
    case.remove(&resource).await;
    case.assert_absent_everywhere(SECRET, "regcred").await;
}

#[tokio::test]
async fn what_is_not_a_copy_of_the_same_source_is_refused() {
    let case = Case::global("strangers").await;
    let (origin, [plain, auto, pushed]) = (case.source("regcred"), case.keys("regcred"));
    case.apply(&secret(&origin, &[("token", "ours")])).await;
    let mut strangers = Vec::new();
    for stranger in [
        secret(&plain, FIRST),
        reflected(&auto, "elsewhere/regcred"),
        replicated(secret(&pushed, FIRST), "7"),
    ] {
        strangers.push(case.create(&stranger).await);
    }
    let resource = taking_over(case.resource(json!([copy_of(SECRET, &origin)])));
    case.apply(&resource).await;
    let causes = [
        "strangers-0/regcred exists and cannot be adopted",
        "it is reflector's copy of elsewhere/regcred",
        "nothing shows that it is of the same source",
    ];
    let says_all = |live: &Value| {
        let status = live["status"].to_string();
        causes.iter().all(|cause| status.contains(cause))
    };
    case.wait_until(&resource, says_all).await;
    case.remove(&resource).await;
    for stranger in strangers {
        assert_eq!(case.read(SECRET, &key_of(&stranger)).await, stranger);
    }
}

#[tokio::test]
async fn a_tool_that_writes_a_replica_again_is_named_and_not_overwritten() {
    let case = Case::global("relapse").await;
    let (origin, key) = (case.source("regcred"), case.key(0, "regcred"));
    let source = case.apply(&secret(&origin, FIRST)).await;
    let (tool, copy) = (
        case.with_manager("old-tool"),
        replicated(secret(&key, FIRST), version_of(&source)),
    );
    tool.create(&copy).await;
    let resource = taking_over(case.resource(json!([copy_of(SECRET, &origin)])));
    case.ready(&resource).await;

    // The tool replaces all labels, which takes the replica out of our watch.
    let mut again = copy;
    again["metadata"]["labels"] = Value::Null;
    let rewritten = tool.patch(SECRET, &key, &again).await;
    case.wait_failed(&resource, "kubernetes-replicator is still writing")
        .await;
    assert_eq!(case.read(SECRET, &key).await, rewritten);
    case.remove(&resource).await;
    case.assert_absent_everywhere(SECRET, "regcred").await;
}
