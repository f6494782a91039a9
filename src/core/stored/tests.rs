//! The texts here are what releases have stored. Add to them, and change none.

use serde_json::json;

use super::{
    Resource,
    entry::{self, Removal},
    hold,
    ready::{self, Lead},
};
use crate::model::{Failure, Reason};

fn decode(object: serde_json::Value) -> Resource {
    Resource::decode("capsule.clastix.io", &object.to_string()).unwrap()
}

#[test]
fn annotations_are_written_as_they_were_read() {
    let annotations = json!({
        "tenant-replicator.dev/kinds": "v1/Secret,apps/v1/Deployment",
        "tenant-replicator.dev/orphan": "true",
        "tenant-replicator.dev/attached": "accounts,admission",
        "tenant-replicator.dev/removals": r#"{"before":{"1798900020":3},"heldOf":[8,"a change"]}"#,
        "tenant-replicator.dev/selectors": "0a1b2c3d !4e5f6a7b",
        "tenant-replicator.dev/defaulted-remove": "true",
        "tenant-replicator.dev/rollout": concat!(
            r#"{"stage":1,"id":"s00a1b2c3d4","changes":4,"doneAt":1798900020500,"#,
            r#""passedOver":0,"waiting":18446744073709551615,"beganAfter":1798900000}"#,
        ),
    });
    let records = decode(json!({"metadata": {"name": "a", "annotations": annotations}})).records;
    let written = records
        .annotations()
        .map(|(key, value)| (key.to_owned(), json!(value)));
    assert_eq!(json!(serde_json::Map::from_iter(written)), annotations);
    let local = json!({"metadata": {"name": "a", "namespace": "b", "annotations": annotations}});
    assert!(!decode(local).records.attached.admission);
}

#[test]
fn an_entry_tells_of_its_removal() {
    let failed = "pruning failed for item: 500; its removal is approved";
    for (message, expected) in [
        (
            "it is kept because the prune limit holds its removal",
            Some((Removal::OverLimit, true)),
        ),
        (
            "it is kept because a selector or a reference finds nothing",
            Some((Removal::NothingFound, true)),
        ),
        ("its removal is approved", Some((Removal::Approved, true))),
        (
            "it is being disowned, as approved",
            Some((Removal::ApprovedToKeep, true)),
        ),
        (failed, Some((Removal::Approved, false))),
        (
            "a webhook says it is kept because the prune limit holds its removal",
            None,
        ),
    ] {
        let entry = json!({"status": {"type": "Ready", "status": "Unknown", "message": message}});
        assert_eq!(
            Removal::of(&serde_json::from_value(entry).unwrap()),
            expected,
            "{message}"
        );
    }
    let failure = entry::failed("apply", "raw-0", &Failure::new(Reason::Refused, "403: no"));
    assert_eq!(failure.message, "apply failed for item raw-0: 403: no");
    assert_eq!(entry::cause_in(&failure.message), "403: no");
}

#[test]
fn a_hold_has_its_count_and_its_id() {
    let message = hold::counted(
        8,
        format!("are held; {}", hold::with_id("approve a", "h01")),
    );
    assert_eq!(message, "8 are held; `approve a --id h01`");
    assert_eq!(
        (hold::count(&message), hold::id(&message)),
        (8, Some("h01"))
    );
}

#[test]
fn each_cause_is_one_line_of_ready() {
    let cause = Failure::new(Reason::Refused, "denied:\nrule one\nrule two");
    let causes = [
        Lead::OverBudget.before(&cause).to_string(),
        ready::accounts_failed(2, "a/b", &cause),
    ];
    let message = ready::message(&causes);
    let lines = Vec::from_iter(message.lines());
    assert_eq!(
        lines,
        [
            "over budget: denied: rule one rule two",
            "attaching to 2 accounts failed: ServiceAccount a/b: denied: rule one rule two"
        ]
    );
    assert_eq!(
        [lines[0], lines[1]].map(Lead::of),
        [Some(Lead::OverBudget), None]
    );
    assert_eq!(
        ready::cause_of_accounts(lines[1]),
        "denied: rule one rule two"
    );
}

#[test]
fn a_message_has_the_id_that_approves_it() {
    use super::approval::{Id, without_id};
    let message = "stage 2 waits for `tenant-replicator approve a --id s00a1b2c3d4`";
    let id = Id::in_message(message).unwrap();
    assert!(message.ends_with(&id.after("tenant-replicator approve a")));
    assert_eq!(
        without_id(message),
        "stage 2 waits for `tenant-replicator approve a`"
    );
    assert_eq!(Id::list("vffffffffff, h0000000001,s00a1b2c3d4 ,é").len(), 2);
}
