use std::{collections::BTreeMap, sync::Arc};

use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json};

use super::{
    Account, Table, Wish,
    table::{NAMESPACE, Rule, Rules, TENANT},
};
use crate::model::{Name, ResourceId, marks};

fn resource(name: &str) -> ResourceId {
    ResourceId::new("capsule.clastix.io", None, name)
}

fn names(names: &[&str]) -> Vec<Name> {
    names.iter().copied().map(Name::from).collect()
}

fn adding(add: &[&str]) -> Wish {
    Wish {
        add: names(add),
        ..Wish::default()
    }
}

fn decoded(object: &Value) -> Account {
    Account::decode(&object.to_string()).unwrap()
}

/// Carries out the wishes in one write, as the server would.
fn grant(object: &mut Value, wishes: &[(&ResourceId, &Wish)]) {
    let (account, mut edited) = (decoded(object), decoded(object));
    wishes
        .iter()
        .for_each(|(resource, wish)| edited.grant(resource, wish));
    let patch = account.patch_to(&edited);
    if let Some(list) = patch.get("imagePullSecrets") {
        object["imagePullSecrets"] = list.clone();
    }
    let annotations = object["metadata"]["annotations"].as_object_mut().unwrap();
    for (key, record) in patch["metadata"]["annotations"]
        .as_object()
        .into_iter()
        .flatten()
    {
        match record {
            Value::Null => annotations.remove(key),
            record => annotations.insert(key.clone(), record.clone()),
        };
    }
}

#[test]
fn after_any_wishes_the_list_is_the_owners_entries_and_what_some_resource_wants() {
    let (all, resources) = (
        names(&["a", "b", "c", "own"]),
        ["one", "two", "three"].map(resource),
    );
    for seed in 0..200 {
        let mut random = StdRng::seed_from_u64(seed);
        let mut object =
            json!({"metadata": {"annotations": {}}, "imagePullSecrets": [{"name": "own"}, {}]});
        let mut wishes = [(); 3].map(|()| Wish::default());
        for _ in 0..12 {
            let asking: Vec<_> = (0..3).filter(|_| random.random()).collect();
            for &at in &asking {
                let (add, remove) = all.iter().cloned().partition(|_| random.random());
                wishes[at] = Wish {
                    add,
                    remove,
                    ..Wish::default()
                };
            }
            grant(
                &mut object,
                &Vec::from_iter(asking.iter().map(|&at| (&resources[at], &wishes[at]))),
            );

            let account = decoded(&object);
            let (own, mut ours) = (
                &account.pull_secrets[..2],
                account.pull_secrets[2..].to_vec(),
            );
            let is_wanted = |name: &&Name| wishes.iter().any(|wish| wish.add.contains(name));
            let wanted: Vec<_> = all[..3].iter().filter(is_wanted).cloned().collect();
            ours.sort();
            assert_eq!(
                (own, ours),
                (&names(&["own", ""])[..], wanted),
                "seed {seed}"
            );
            for (resource, wish) in resources.iter().zip(&wishes) {
                assert!(
                    !account.needs_edit(resource, wish),
                    "seed {seed}: one write is enough"
                );
            }
        }
    }
}

#[test]
fn a_name_that_was_left_is_ours_again_once_it_is_wanted_again() {
    let (mut object, id) = (json!({"metadata": {"annotations": {}}}), resource("one"));
    let leave = Wish {
        leave: names(&["a"]),
        ..Wish::default()
    };
    let remove = Wish {
        remove: names(&["a"]),
        ..Wish::default()
    };
    for (wish, listed, holders) in [
        (&adding(&["a"]), 1, 1),
        (&leave, 1, 0),
        (&remove, 1, 0),
        (&adding(&["a"]), 1, 1),
        (&remove, 0, 0),
    ] {
        grant(&mut object, &[(&id, wish)]);
        let account = decoded(&object);
        assert_eq!(
            (account.pull_secrets.len(), account.holders().count()),
            (listed, holders)
        );
    }
    assert_eq!(object["metadata"]["annotations"], json!({}));
}

#[test]
fn a_list_that_an_item_sets_is_left_alone() {
    let (attacher, creator) = (resource("attacher"), resource("creator"));
    let account = decoded(&json!({
        "metadata": {
            "name": "builder", "namespace": "app",
            "annotations": {marks::claim_key(&creator): format!("created {} ServiceAccount app/builder", creator.as_str())},
            "managedFields": [{"manager": "abc/app/solar/0/raw-0/", "operation": "Apply", "fieldsV1": {"f:imagePullSecrets": {}}}],
        },
        "imagePullSecrets": [{"name": "listed"}],
    }));
    assert!(!account.needs_edit(&attacher, &adding(&["other"])));
    assert_eq!(account.refusal(&adding(&["listed"]), false), None);
    let failure = account.refusal(&adding(&["other"]), false).unwrap();
    assert!(
        failure.message.contains("name other in that item"),
        "{failure}"
    );
}

#[test]
fn a_list_that_is_too_long_is_not_kept_and_none_is_made_so() {
    let listing = |count| json!({"metadata": {"annotations": {}}, "imagePullSecrets": vec![json!({"name": "own"}); count]});
    let (id, wish) = (resource("one"), adding(&["a", "b", "c"]));
    let long = decoded(&listing(150_000));
    assert!(long.pull_secrets.is_empty() && !long.needs_edit(&id, &wish));
    assert!(
        long.refusal(&wish, false)
            .unwrap()
            .message
            .contains("1000 entries")
    );

    let mut nearly_full = listing(997);
    grant(&mut nearly_full, &[(&id, &wish)]);
    let full = decoded(&nearly_full);
    assert_eq!(full.held_by(&id), names(&["a", "b"]));
    assert!(full.refusal(&wish, false).is_some() && !full.needs_edit(&id, &wish));
}

#[test]
fn a_table_gives_back_the_rules_that_it_was_made_of() {
    for seed in 0..100 {
        let mut random = StdRng::seed_from_u64(seed);
        let mut resources = BTreeMap::<Name, Rules>::new();
        for _ in 0..random.random_range(1..8) {
            let [accounts, names, except] =
                [(); 3].map(|()| ["", "^a:=,$"].choose(&mut random).unwrap().to_string());
            let mut rule = Rule {
                secrets: vec!["a".into(), "{{namespace}}".into()],
                accounts,
                names,
                except,
                ..Rule::default()
            };
            for _ in 0..random.random_range(0..4) {
                let key = [TENANT, NAMESPACE, "example.com/stage"]
                    .choose(&mut random)
                    .unwrap();
                let operator = ["In", "NotIn", "Exists", "DoesNotExist"]
                    .choose(&mut random)
                    .unwrap();
                let count = *[0, 2, 2000].choose(&mut random).unwrap();
                let values = (0..count).map(|at| format!("v{at}")).chain([String::new()]);
                rule.select(key, operator, &Vec::from_iter(values));
            }
            let name = *["one", "two"].choose(&mut random).unwrap();
            resources.entry(name.into()).or_default().insert(rule);
        }
        let shared: Vec<_> = resources.values().cloned().map(Arc::new).collect();
        let table = Table::of(&Vec::from_iter(resources.keys().zip(&shared))).unwrap();
        let stored = Table::decode(&table.manifest("table").to_string()).unwrap();
        assert!(
            stored == table && stored.rules() == resources,
            "seed {seed}"
        );
    }
}
