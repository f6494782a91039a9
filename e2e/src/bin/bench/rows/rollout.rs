//! What `spec.rollout` adds to a rotation. One controller serves each form in turns.

use std::time::Instant;

use e2e::prelude::*;
use e2e::registry::{PRIVATE, Registry};
use serde_json::Value::Null;

use super::Bench;
use crate::fleet::{self, Fleet, PASSWORD};
use crate::report::{Section, Target};
use crate::run::{OURS, ROTATION, settle};

const VERIFIED: &str = "with verifyImages";
const STAGED: &str = "in three stages";

pub async fn measure(bench: &mut Bench<'_>, section: &mut Section) {
    let (options, registry) = (bench.options, Registry::basic(PASSWORD).await);
    let fleet = Fleet {
        registry: registry
            .host
            .rsplit(':')
            .next()
            .and_then(|port| port.parse().ok()),
        ..Fleet::of(options.namespaces)
    };
    section.title = format!("A pull secret in {} namespaces", fleet.namespaces);
    let mut run = bench.ours(fleet).await;
    run.fan_out().await;
    run.rotate().await;
    let stage = |share| json!({"share": share, "wait": "0s"});
    let mut forms = [
        (OURS, Null),
        (
            VERIFIED,
            json!({"verifyImages": [format!("{}/{PRIVATE}", registry.host)]}),
        ),
        (STAGED, json!({"stages": [stage("5%"), stage("25%")]})),
    ];
    for _ in 0..options.repeats {
        for (subject, rollout) in &forms {
            run.plane
                .admin
                .apply(&with_spec(fleet::resource(), json!({"rollout": rollout})))
                .await;
            run.rest().await;
            let start = Instant::now();
            run.record(ROTATION, subject, section).await;
            // The check comes before any write, and is far shorter than rotations differ.
            let first = run.observer.first_arrival.expect("replicas have arrived") - start;
            section.record("first replica", subject, "ms", first.as_secs_f64() * 1000.0);
            run.rest().await;
            settle(&run.plane).await;
        }
        forms.rotate_left(1);
    }
    assert!(
        registry.pulls() >= 2 * options.repeats,
        "the registry was not asked"
    );
    section.compare(ROTATION, [VERIFIED, OURS], Target::AtMost(1.05));
    section.compare(ROTATION, [STAGED, OURS], None);
}
