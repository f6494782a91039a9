//! A failure stays where it is, is reported, and heals.

use e2e::prelude::*;

use crate::case::*;

#[tokio::test]
async fn a_replica_whose_last_apply_failed_is_still_pruned() {
    let case = Case::global("refused").await;
    let good = case
        .ready(&case.settings_resource("main", &[("a", "1")]))
        .await;
    let invalid = case.settings_resource("main", &[("not a key", "1")]);
    let failed = case.fails(&invalid, "applying of 3 resources failed").await;
    for fact in ["created", "lastApply"] {
        assert_eq!(
            entries(&failed)[0]["status"][fact],
            entries(&good)[0]["status"][fact],
            "{fact}"
        );
    }
    case.remove(&invalid).await;
    case.assert_absent_everywhere(CONFIG_MAP, "settings").await;
}

#[tokio::test]
async fn a_render_error_spares_other_targets_and_blocks_and_prunes_nothing() {
    let case = Case::global("confined").await;
    let version = |version: &str| {
        let data = format!(
            r#"v: "{version}{{{{ if .namespace.metadata.labels.broken }}}}{{{{ fail "no" }}}}{{{{ end }}}}""#
        );
        case.resource(json!([
            generated_map("made", &data),
            raw_map("raw", &[("v", version)])
        ]))
    };
    case.ready(&version("1")).await;
    case.label(NAMESPACE, &case.namespace(1), json!({"broken": "yes"}))
        .await;
    case.wait_failed(&version("1"), "error running generator")
        .await;

    case.fails(&version("2"), "error running generator").await;
    case.wait_data_everywhere("raw", json!({"v": "2"})).await;
    case.wait_data(&case.key(2, "made"), json!({"v": "2"}))
        .await;
    case.assert_data_stays(&case.key(1, "made"), json!({"v": "1"}))
        .await;

    case.label(NAMESPACE, &case.namespace(1), json!({"broken": null}))
        .await;
    case.wait_ready(&version("2")).await;
    assert_eq!(case.data(&case.key(1, "made")).await, json!({"v": "2"}));
}

#[tokio::test]
async fn a_failure_is_retried_without_a_resync_period() {
    let case = Case::global("retried").await;
    let resource = case.acting_as("late", case.settings_resource("main", &[]));
    let resource = with_spec(resource, json!({"resyncPeriod": "0s"}));
    case.fails(&resource, "applying of").await;
    case.grant("late", &[], WRITE).await;
    case.wait_ready(&resource).await;
    assert_created(&case.read(CONFIG_MAP, &case.key(1, "settings")).await);
}

#[tokio::test]
async fn the_transition_time_moves_only_with_the_conditions_status() {
    let case = Case::global("since").await;
    let waiting_for = |name| depending_on(name, case.settings_resource("main", &[]));
    let since = |live: Value| condition(&live, "Ready")["lastTransitionTime"].clone();
    let first = since(
        case.fails(&waiting_for("one"), "dependency one not found")
            .await,
    );
    // The time is kept in whole seconds.
    tokio::time::sleep(Duration::from_millis(1100)).await;
    let second = since(
        case.fails(&waiting_for("two"), "dependency two not found")
            .await,
    );
    assert_eq!(first, second);
    assert_ne!(
        first,
        since(case.ready(&case.settings_resource("main", &[])).await)
    );
}

#[tokio::test]
async fn an_unknown_kind_is_named_and_served_once_it_exists() {
    const GADGET: Kind = Kind::new("late.example.com/v1", "Gadget");
    let case = Case::global("unknown-kind").await;
    let resource = case.resource(json!([raw_items(&[object(GADGET, "g", json!({}))])]));
    case.fails(&resource, "Gadget").await;
    case.apply(&open_crd(GADGET)).await;
    case.wait_ready(&resource).await;
    assert_created(&case.read(GADGET, &case.key(1, "g")).await);
}
