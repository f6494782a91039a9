use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json};

use super::{Account, Wish};
use crate::model::{Name, ResourceId, marks};

fn resource(name: &str) -> ResourceId {
    ResourceId::new("capsule.clastix.io", None, name)
}

fn adding(names: &[&str]) -> Wish {
    Wish {
        add: names.iter().copied().map(Name::from).collect(),
        ..Wish::default()
    }
}

fn decoded(object: &Value) -> Account {
    Account::decode(&object.to_string()).unwrap()
}

/// Carries out a wish as the server would.
fn grant(object: &mut Value, resource: &ResourceId, wish: &Wish) {
    let account = decoded(object);
    let Some(edit) = account.edit(resource, wish).unwrap() else {
        return;
    };
    let patch = account.patch(resource, &edit);
    if let Some(list) = patch.get("imagePullSecrets") {
        object["imagePullSecrets"] = list.clone();
    }
    let (key, annotations) = (
        marks::pull_secrets_key(resource),
        object["metadata"]["annotations"].as_object_mut().unwrap(),
    );
    match &patch["metadata"]["annotations"][&key] {
        Value::Null => annotations.remove(&key),
        record => annotations.insert(key, record.clone()),
    };
}

#[test]
fn after_any_wishes_the_list_is_the_owners_entries_and_what_some_resource_wants() {
    let (names, resources) = (
        ["a", "b", "c", "own"],
        ["one", "two", "three"].map(resource),
    );
    for seed in 0..200 {
        let mut random = StdRng::seed_from_u64(seed);
        let mut object =
            json!({"metadata": {"annotations": {}}, "imagePullSecrets": [{"name": "own"}, {}]});
        let mut wishes = [(); 3].map(|()| Wish::default());
        for _ in 0..12 {
            let (at, count) = (random.random_range(0..3), random.random_range(0..4));
            wishes[at] = adding(
                &names
                    .choose_multiple(&mut random, count)
                    .copied()
                    .collect::<Vec<_>>(),
            );
            grant(&mut object, &resources[at], &wishes[at]);

            let account = decoded(&object);
            let (own, mut ours) = (
                &account.pull_secrets[..2],
                account.pull_secrets[2..].to_vec(),
            );
            let mut wanted: Vec<_> = wishes
                .iter()
                .flat_map(|wish| wish.add.clone())
                .filter(|name| name != "own")
                .collect();
            ours.sort();
            wanted.sort();
            wanted.dedup();
            assert_eq!(
                (own, ours),
                (&["own", ""].map(Name::from)[..], wanted),
                "seed {seed}"
            );
            for (resource, wish) in resources.iter().zip(&wishes) {
                assert_eq!(
                    account.edit(resource, wish),
                    Ok(None),
                    "seed {seed}: one write is enough"
                );
            }
        }
    }
}

#[test]
fn a_list_that_an_item_sets_is_left_alone() {
    let (attacher, creator) = (resource("attacher"), resource("creator"));
    let account = decoded(&json!({
        "metadata": {
            "name": "builder", "namespace": "app",
            "annotations": {marks::claim_key(&creator): format!("created {} app/builder", creator.as_str())},
            "managedFields": [{"manager": "abc/app/solar/0/raw-0/", "operation": "Apply", "fieldsV1": {"f:imagePullSecrets": {}}}],
        },
        "imagePullSecrets": [{"name": "listed"}],
    }));
    assert_eq!(account.edit(&attacher, &adding(&["listed"])), Ok(None));
    let failure = account.edit(&attacher, &adding(&["other"])).unwrap_err();
    assert!(
        failure.message.contains("name other in that item"),
        "{failure}"
    );
}
