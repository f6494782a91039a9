//! What must hold of the accounts that pods use, and of the admission policy's table.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use fake_apiserver::{Change, Key, Server};
use serde_json::Value;

use super::{
    admission::admit,
    forecast::Forecast,
    history::{
        self, Approval, Deletion, Id, Kind, Listing, Name, Namespace, POD_ACCOUNTS, PULL, Step,
        TABLE,
    },
    manifests,
    model::{Attaching, Resource, World},
    observe::{claims, elements, spell, text},
    violation::{Violation, require},
};

pub fn entries_of(account: &Value) -> Vec<&str> {
    let entries = elements(&account["imagePullSecrets"]).iter();
    entries.map(|entry| text(&entry["name"])).collect()
}

/// By resource, spelt as [`Id`] spells it: the names that it has recorded.
fn records(account: &Value) -> BTreeMap<&str, &str> {
    let annotations = account["metadata"]["annotations"]
        .as_object()
        .into_iter()
        .flatten();
    let ours =
        annotations.filter(|(key, _)| key.starts_with("pull-secrets.tenant-replicator.dev/"));
    ours.filter_map(|(_, record)| text(record).split_once('/')?.1.split_once(' '))
        .collect()
}

/// Whether the account has kept the name of a Secret that was disowned, and is a replica again.
pub fn has_changed_hands(server: &Server, account: &Key) -> bool {
    let secret = server.get(&Key::new("Secret", &account.namespace, PULL));
    let is_left = |account: &Arc<Value>| {
        records(account)
            .values()
            .any(|names| names.starts_with('~'))
    };
    secret.is_some_and(|secret| !claims(secret).is_empty())
        && server.get(account).is_some_and(is_left)
}

/// Whether the history has a way to leave a Secret behind, with which its name then stays.
pub fn may_disown(step: &Step) -> bool {
    match step {
        Step::Change(history::Change::PutResource(_, spec)) => {
            let mut policies = spec.blocks.iter().filter_map(|block| block.policy);
            spec.disowns || policies.any(|policy| policy.deletion == Some(Deletion::Orphan))
        }
        Step::Change(history::Change::Approve(_, approval)) => *approval == Approval::Keep,
        _ => false,
    }
}

/// As when the Secret's next owner cannot write it yet.
pub fn disowns(change: &Change) -> bool {
    let is_claimed =
        |object: &Option<Arc<Value>>| object.as_deref().map(|it| !claims(it).is_empty());
    change.key.name == PULL
        && [&change.before, &change.after].map(is_claimed) == [Some(true), Some(false)]
}

fn keeps_secret(world: &World, id: Id, namespace: Name) -> bool {
    let secret = world.objects.get(&Kind::Secret.at(namespace, PULL));
    secret
        .and_then(|secret| secret.parts.get(&id)?.kept)
        .is_some()
}

fn attaching(world: &World, id: Id) -> Attaching {
    world.attaching(id).expect("the model has settled")
}

/// For each write of the controller. `edited` are the resources that this burst edits.
pub fn check_write(
    change: &Change,
    forecast: &Forecast,
    edited: &BTreeSet<Id>,
) -> Result<(), Violation> {
    let Some((before, after)) = change.before.as_deref().zip(change.after.as_deref()) else {
        return require(
            change.key.name == TABLE,
            "no account is made or deleted",
            || spell(&change.key),
        );
    };
    let world = &forecast.world;
    for (key, id) in &forecast.lasting {
        let holder = format!("{id:?}");
        let is_detached = *key == Kind::Secret.at(key.namespace, PULL)
            && key.namespace == change.key.namespace
            && records(before).get(&*holder) == Some(&PULL)
            && !records(after).contains_key(&*holder);
        let stays = || {
            let attaches = world.resources[id].spec.attaches_to(&change.key.name);
            !edited.contains(id) && attaches && attaching(world, *id).gives.contains(key.namespace)
        };
        require(
            !(is_detached && stays()),
            "a name stays for as long as its Secret",
            || format!("{holder} left {}", spell(&change.key)),
        )?;
    }
    Ok(())
}

/// At a rest. With `disowns`, names and rules may have been left behind.
pub fn check(server: &Server, world: &World, disowns: bool) -> Result<(), Violation> {
    let resources = world
        .resources
        .keys()
        .map(|id| (*id, attaching(world, *id)));
    let resources: BTreeMap<_, _> = resources.collect();
    let is_cordoned = |id: &Id| world.resources[id].spec.cordoned && !world.resources[id].deleting;
    // Whether the resource must give the name to these pods, and whether it may.
    let gives = |id: &Id, namespace: Name, account: Name| {
        let Attaching { gives, unsure, .. } = &resources[id];
        let wants = gives.contains(namespace) && world.resources[id].spec.attaches_to(account);
        let keeps =
            is_cordoned(id) || unsure.contains(namespace) || keeps_secret(world, *id, namespace);
        (wants && !is_cordoned(id), wants || keeps)
    };
    for (&(namespace, name), listing) in &world.accounts {
        let account = server
            .get(&Key::new("ServiceAccount", namespace, name))
            .expect("people made it");
        let (listed, records) = (entries_of(account), records(account));
        let detail = || format!("{namespace}/{name} lists {listed:?} with the records {records:?}");
        let own = listing.entries();
        let ours = (!records.is_empty() && !own.contains(&PULL)).then_some(PULL);
        let is_wanted = resources.keys().any(|id| gives(id, namespace, name).0);
        // A name that the owner has wiped comes back only while it is wanted.
        let ours = ours.filter(|_| is_wanted || listed.contains(&PULL));
        require(
            listed == Vec::from_iter(own.iter().copied().chain(ours)),
            "an account has its owner's entries and our recorded ones",
            detail,
        )?;
        let is_open = matches!(listing, Listing::Nothing | Listing::Own);
        require(
            is_open || records.is_empty(),
            "an owner's entry or declared list is not ours",
            detail,
        )?;
        for id in resources
            .keys()
            .filter(|id| is_open && gives(id, namespace, name).0)
        {
            let is_held = records.get(&*format!("{id:?}")) == Some(&PULL);
            require(is_held, "every matching account has the name", detail)?;
        }
        for (holder, names) in &records {
            let id = resources.keys().find(|id| format!("{id:?}") == *holder);
            // A deletion may leave names, and a resource that attaches none does not look for a namesake's.
            let attaches = |id: &&Id| {
                let Resource { spec, deleting, .. } = &world.resources[*id];
                !disowns || !deleting && spec.blocks.iter().any(|block| spec.attaches(block))
            };
            let id = id.filter(|id| *names == PULL && attaches(id));
            let has_reason = id.map_or(disowns, |id| gives(id, namespace, name).1);
            require(has_reason, "a name goes with its Secret", detail)?;
        }
    }

    let globals = || resources.keys().filter(|id| id.is_global());
    for (&namespace, labels) in &world.namespaces {
        for account in POD_ACCOUNTS {
            let admitted = admit(server, &manifests::namespace(namespace, *labels), account);
            let detail = || format!("a pod of {namespace}/{account} gets {admitted:?}");
            let is_declared = world.accounts.get(&(namespace, account)) == Some(&Listing::Declared);
            let is_spared = is_declared && !world.has_mutating_policy;
            let must = globals().any(|id| gives(id, namespace, account).0);
            // While a source is away, its rule goes on holding for every namespace.
            let keeps = |id: &Id| {
                world
                    .namespaces
                    .keys()
                    .any(|other| keeps_secret(world, *id, other))
            };
            let may = match world.has_mutating_policy {
                true => disowns || globals().any(|id| gives(id, namespace, account).1 || keeps(id)),
                // The refusing policy would wait for ever for a name that is not coming.
                false => must && !is_spared || globals().any(is_cordoned),
            };

            require(
                !must || is_spared || admitted.contains(PULL),
                "admission gives what is attached",
                detail,
            )?;
            require(
                admitted.is_empty() || may,
                "admission gives nothing else",
                detail,
            )?;
        }
    }
    check_next_namespaces(server, world)
}

/// A pod may be created together with its namespace.
fn check_next_namespaces(server: &Server, world: &World) -> Result<(), Violation> {
    let attaches = |resource: &&Resource| resource.spec.attach.is_some() && !resource.spec.cordoned;
    let ids = world
        .resources
        .iter()
        .filter(|(id, resource)| id.is_global() && attaches(resource));
    for (id, resource) in ids {
        for tenant in world.tenants.keys().copied().map(Some).chain([None]) {
            let (mut next, labels) = (
                world.clone(),
                Namespace {
                    tenant,
                    stage: "prod",
                },
            );
            next.namespaces.insert("new", labels);
            let is_due = next.attaching(*id).is_ok_and(|it| it.gives.contains("new"))
                && resource.spec.attaches_to("web");
            let admitted = admit(server, &manifests::namespace("new", labels), "web");
            require(
                !is_due || admitted.contains(PULL),
                "admission serves a namespace before it exists",
                || format!("{id:?} for {labels:?}"),
            )?;
        }
    }
    Ok(())
}
