//! Discovery, lists and watches.

use e2e::prelude::*;

use crate::pair::{Pair, SIDES, Side};
use crate::request::*;

const LISTED: &str = "/api/v1/namespaces/list/secrets";
const WATCHED: &str = "/api/v1/namespaces/watch/secrets";

pub async fn script(pair: &mut Pair) {
    discovery(pair).await;
    lists(pair).await;
    pages(pair).await;
    watches(pair).await;
    a_watch_from_the_future(pair).await;
    a_watch_from_too_long_ago(pair).await;
}

async fn discovery(pair: &mut Pair) {
    let mut paths = vec!["/api/v1".to_owned()];
    for kind in [LEASE, CLUSTER_ROLE, TENANT] {
        let (group, _) = kind.api_version.split_once('/').unwrap();
        pair.expect(200, get(&format!("/apis/{group}"))).await;
        paths.push(format!("/apis/{}", kind.api_version));
    }
    for path in paths {
        let real = pair.send(Side::Real, &get(&path)).await;
        let fake = pair.send(Side::Fake, &get(&path)).await;
        assert!(!elements(&fake["resources"]).is_empty(), "{path}");
        for entry in elements(&fake["resources"]) {
            let real = elements(&real["resources"])
                .iter()
                .find(|real| real["name"] == entry["name"]);
            let facts = [real.unwrap(), entry].map(|entry| {
                let is_listable = elements(&entry["verbs"]).contains(&json!("list"));
                json!([
                    entry["kind"],
                    entry["namespaced"],
                    entry["shortNames"],
                    is_listable
                ])
            });
            pair.compare(&path, facts.into());
        }
    }
    for path in [
        "/apis/example.com",
        "/apis/example.com/v1",
        "/apis/example.com/v1/things/one",
        "/apis/capsule.clastix.io/v1",
        "/apis/capsule.clastix.io/v1beta2/things",
        "/api/v1/namespaces/list/things/one",
        "/apis/coordination.k8s.io/v1/things",
    ] {
        pair.expect(404, get(path)).await;
    }
}

async fn lists(pair: &mut Pair) {
    for (name, labels) in [
        ("c", json!({"k": "1", "l": "1"})),
        ("a", json!({"k": "2"})),
        ("b", json!({})),
    ] {
        let listed = labelled(secret(&format!("list/{name}"), &[("a", "1")]), labels);
        pair.expect(201, create(&listed)).await;
    }
    for selector in [
        "",
        "k",
        "!k",
        "k=1",
        "k==2",
        "k!=1",
        "k in (1, 2),!l",
        "k notin (2),l=1",
    ] {
        pair.expect(200, get(LISTED).with("labelSelector", selector))
            .await;
    }
    pair.expect(400, get(LISTED).with("labelSelector", "k of (1)"))
        .await;
    pair.expect(
        200,
        get("/api/v1/secrets").with("fieldSelector", "metadata.name=b"),
    )
    .await;
    pair.expect(200, get(LISTED).accepting("PartialObjectMetadataList"))
        .await;
    pair.expect(
        200,
        get(&format!("{LISTED}/a")).accepting("PartialObjectMetadata"),
    )
    .await;
    pair.expect(200, get("/api/v1/namespaces/absent/secrets"))
        .await;
    let tenants = get("/apis/capsule.clastix.io/v1beta2/tenants");
    pair.expect(200, tenants.clone()).await;
    pair.expect(200, tenants.accepting("PartialObjectMetadataList"))
        .await;
    pair.expect(504, get(LISTED).with("resourceVersion", "1000000"))
        .await;
}

/// Later pages do not show what changed after the first.
async fn pages(pair: &mut Pair) {
    let mut outcomes = Vec::new();
    for side in SIDES {
        let first = pair.send(side, &get(LISTED).with("limit", "1")).await;
        pair.send(side, &create(&secret("list/d", &[]))).await;
        pair.send(side, &delete(&secret("list/b", &[]), Value::Null))
            .await;
        let token = first["metadata"]["continue"].as_str().unwrap();
        let last = pair
            .send(
                side,
                &get(LISTED).with("limit", "2").with("continue", token),
            )
            .await;
        assert_eq!(version(&first), version(&last));
        outcomes.push(json!([first, last]));
    }
    pair.compare("pages", outcomes);
}

fn version(object: &Value) -> u64 {
    let version = object["metadata"]["resourceVersion"].as_str();
    version.unwrap().parse().unwrap()
}

async fn watches(pair: &mut Pair) {
    let other = secret("watch/other", &[]);
    pair.expect(201, create(&other)).await;
    let mut starts = Vec::new();
    for side in SIDES {
        starts.push(version(&pair.send(side, &get(WATCHED)).await).to_string());
    }
    let one = secret("watch/one", &[("a", "1")]);
    pair.expect(201, create(&one)).await;
    for label in ["in", "in", "out", "in"] {
        pair.expect(200, patch(&one, labelled(json!({}), json!({"is": label}))))
            .await;
    }
    pair.expect(
        200,
        patch(&one, json!({"metadata": {"finalizers": [FINALIZER]}})),
    )
    .await;
    pair.expect(200, delete(&one, Value::Null)).await;
    pair.expect(200, patch(&one, json!({"metadata": {"finalizers": null}})))
        .await;
    pair.expect(200, delete(&other, Value::Null)).await;
    pair.expect(201, create(&other)).await;

    let selected = get("/api/v1/secrets").with("labelSelector", "is=in");
    let cases = [
        (get(WATCHED), true, 9),
        (selected.accepting("PartialObjectMetadata"), true, 6),
        (
            get(WATCHED).with("fieldSelector", "metadata.name=other"),
            true,
            2,
        ),
        (get(WATCHED), false, 1),
    ];
    for (request, resumes, count) in cases {
        let mut outcomes = Vec::new();
        for (side, start) in SIDES.into_iter().zip(&starts) {
            let request = request
                .clone()
                .with("resourceVersion", if resumes { start } else { "0" });
            let events = pair.events(pair.open(side, request).await, count).await;
            assert_eq!(events.len(), count, "{events:?}");
            assert!(events.is_sorted_by(|a, b| version(&a["object"]) < version(&b["object"])));
            outcomes.push(events.into());
        }
        pair.compare(&format!("watch {}", request.uri), outcomes);
    }
}

/// This is what a client meets after a restore of etcd: no error, and a gap.
async fn a_watch_from_the_future(pair: &mut Pair) {
    let counter = secret("watch/other", &[]);
    for side in SIDES {
        let start = version(&pair.send(side, &get(WATCHED)).await) + 2;
        let stream = pair
            .open(
                side,
                get(WATCHED).with("resourceVersion", &start.to_string()),
            )
            .await;
        let mut written = Vec::new();
        for count in ["1", "2", "3"] {
            let change = patch(&counter, labelled(json!({}), json!({"count": count})));
            written.push(version(&pair.send(side, &change).await));
        }
        written.retain(|version| *version > start);
        let events = pair.events(stream, written.len()).await;
        let seen: Vec<_> = events
            .iter()
            .map(|event| version(&event["object"]))
            .collect();
        assert_eq!(seen, written);
    }
}

/// The real server's history of a kind starts when the kind is first served.
async fn a_watch_from_too_long_ago(pair: &mut Pair) {
    pair.fake.compact();
    let mut outcomes = Vec::new();
    for side in SIDES {
        let request = get("/apis/capsule.clastix.io/v1beta2/tenants").with("resourceVersion", "2");
        let events = pair.events(pair.open(side, request).await, 1).await;
        assert_eq!(events[0]["object"]["code"], 410);
        outcomes.push(events.into());
    }
    pair.compare("an expired watch", outcomes);
}
