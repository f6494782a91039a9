//! The changes that the controller must keep up with.

use std::time::Instant;

use e2e::prelude::*;
use rand::{Rng, SeedableRng, rngs::StdRng};
use tokio::time::{MissedTickBehavior, interval, sleep};

use crate::Options;
use crate::scene::*;
use crate::vitals::STALL;

/// How often the pull secret or the ConfigMap changes in every namespace.
const ROTATION: Duration = Duration::from_secs(30);

/// After this many changes, a TenantResource makes way for one with other names.
const PASSING_EVERY: usize = 30;

/// Changes the cluster and the scene alike until `end`, and returns the number of changes.
pub async fn run(api: &Client, scene: &mut Scene, options: &Options, end: Instant) -> usize {
    let mut random = StdRng::seed_from_u64(options.seed);
    let mut ticks = interval(Duration::from_secs(1) / options.rate);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    let period = ROTATION.min(Duration::from_secs(options.seconds) / 4);
    let (mut changes, mut rotations, mut rotated) = (0, 0, Instant::now());
    while Instant::now() < end {
        ticks.tick().await;
        changes += 1;
        if changes % PASSING_EVERY == 0 {
            pass(api, changes / PASSING_EVERY).await;
        }
        if rotated.elapsed() < period {
            change(api, scene, options, &mut random, &changes.to_string()).await;
            continue;
        }
        (rotations, rotated) = (rotations + 1, Instant::now());
        if rotations % 2 == 0 {
            scene.settings = rotations.to_string();
            apply(api, &holding(CONFIG_MAP, SETTINGS, &scene.settings)).await;
        } else {
            scene.pull_secret = marked(rotations);
            apply(api, &holding(SECRET, PULL_SECRET, &scene.pull_secret)).await;
        }
    }
    changes
}

/// Nothing that was kept for a name, a watch or a tenant's budget may outlast its resource.
async fn pass(api: &Client, number: usize) {
    let key = |number| format!("passing-0/passing-{number}");
    let made = config_map(&format!("made-{number}"), &[("value", "{{ len . }}")]);
    let context =
        json!({"kind": "ConfigMap", "selector": {"matchLabels": {"number": number.to_string()}}});
    let block = json!({"context": {"resources": [context]}, "generators": [{"template": made.to_string()}]});
    apply(api, &tenant_resource(&key(number), json!([block]))).await;
    delete(api, TENANT_RESOURCE, &key(number - 1)).await;
}

async fn change(
    api: &Client,
    scene: &mut Scene,
    options: &Options,
    random: &mut StdRng,
    version: &str,
) {
    let index = random.random_range(0..scene.namespaces);
    let (namespace, item) = (
        namespace_name(index),
        random.random_range(0..scene.items.len()),
    );
    let (kind, replica) = match random.random() {
        true => (SECRET, format!("{namespace}/regcred")),
        false => (CONFIG_MAP, format!("{namespace}/settings")),
    };
    let note = json!({"metadata": {"annotations": {"example.com/note": version}}});
    let bystander = format!("{namespace}/bystander");
    match random.random_range(0..100) {
        0..50 => {
            let value = if kind == SECRET {
                marked(version)
            } else {
                version.into()
            };
            apply(api, &holding(kind, &bystander, &value)).await;
            scene.bystanders.insert((kind.name, bystander), value);
        }
        50..65 => {
            delete(api, kind, &bystander).await;
            scene.bystanders.remove(&(kind.name, bystander));
        }
        65..73 => patch(api, NAMESPACE, &namespace, &note).await,
        73..76 => patch(api, TENANT, &tenant_of(index), &note).await,
        76..80 => delete(api, kind, &replica).await,
        80..84 => {
            patch(
                api,
                kind,
                &replica,
                &json!({"data": {"value": base64(marked("drift"))}}),
            )
            .await
        }
        84..86 => delete(api, CONFIG_MAP, &scene.item_key(item)).await,
        86..95 => {
            scene.items[item] = version.into();
            apply(api, &scene.item(item)).await;
        }
        95..99 if options.rivals > 0 => {
            let rival = random.random_range(0..options.rivals) as usize;
            apply(api, &scene.rival(rival, &format!("rival-{version}"))).await;
        }
        _ => {
            let (moved, tenant) = match scene.departed.take() {
                Some(returning) => (returning, Some(tenant_of(returning))),
                None => (*scene.departed.insert(index), None),
            };
            let label = json!({"metadata": {"labels": {TENANT_LABEL: tenant}}});
            patch(api, NAMESPACE, &namespace_name(moved), &label).await;
        }
    }
}

/// Rotates a Secret with a single replica until `end`, and returns how long each took to arrive.
pub async fn probe(api: &Client, end: Instant) -> Vec<Duration> {
    let mut delays = Vec::new();
    while delays.is_empty() || Instant::now() < end {
        let value = marked(delays.len() + 1);
        apply(api, &holding(SECRET, PROBE_SOURCE, &value)).await;
        let sent = Instant::now();
        while sent.elapsed() < STALL {
            let replica = api.try_get(SECRET, PROBE_REPLICA).await.unwrap_or_default();
            if secret_value(&replica, "value").as_ref() == Some(&value) {
                break;
            }
            sleep(Duration::from_millis(5) + sent.elapsed() / 10).await;
        }
        delays.push(sent.elapsed());
        sleep(Duration::from_secs(1)).await;
    }
    delays
}

// A busy server may refuse a change. Each is repeated until it is certain, or the scene would be wrong.

async fn apply(api: &Client, object: &Value) {
    eventually("an apply", async || api.try_apply(object).await).await;
}

async fn patch(api: &Client, kind: Kind<'_>, key: &str, patch: &Value) {
    eventually("a patch", async || {
        unless_absent(api.try_patch(kind, key, patch).await)
    })
    .await;
}

async fn delete(api: &Client, kind: Kind<'_>, key: &str) {
    eventually("a delete", async || {
        unless_absent(api.try_delete(kind, key).await)
    })
    .await;
}

fn unless_absent(outcome: Result<Value, ApiError>) -> Result<(), ApiError> {
    match outcome {
        Err(error) if error.code != 404 => Err(error),
        _ => Ok(()),
    }
}
