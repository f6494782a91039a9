//! The writes by which a replica changes hands. They leave the rest of its content alone.

use serde_json::{Map, Value, json};

use super::{
    handover::{self, subtract},
    job::TakeOver,
};
use crate::{
    api::GLOBAL_KIND,
    model::{
        GroupKind, ResourceId, contains,
        disowned::is_disowned,
        elements, is_path_segment,
        marks::{self, Manager, Owner},
        observed::{Metadata, Observed, refers_to},
    },
    plan::Item,
};

const LABELS: &str = "/fieldsV1/f:metadata/f:labels";
const ANNOTATIONS: &str = "/fieldsV1/f:metadata/f:annotations";

/// The namespace and name of the source that `manager` has copied into `object`.
pub fn source_of<'a>(object: &'a Value, manager: &str) -> Option<(&'a str, &'a str)> {
    let record = object["metadata"]["annotations"][marks::item_key(manager)].as_str()?;
    let (namespace, name) = record.splitn(3, ' ').nth(2)?.split_once('/')?;
    (is_path_segment(namespace) && is_path_segment(name)).then_some((namespace, name))
}

/// Whether the object has this very content from an earlier apply, whose manager is another
/// tenant's or position's, or was lost in a restore. Applying it again only renews our marks, so
/// no condition is asked.
pub fn lacks_only_marks(object: &Value, resource: &ResourceId, item: &Item) -> bool {
    let kind = &item.content.kind.group_kind;
    let Ok(observed) =
        Metadata::of(&object.to_string()).map(|metadata| Observed::new(kind, &metadata))
    else {
        return false;
    };
    let own = observed
        .parts_of(Owner::of(resource))
        .filter_map(|part| part.digest);
    let restored = observed
        .restored
        .iter()
        .flat_map(|restored| restored.digests.iter().copied());
    let was_applied = own
        .chain(restored)
        .any(|digest| digest == item.content.digest);
    let claim = observed
        .claim_of(resource)
        .filter(|_| was_applied && observed.part(item.token).is_none());
    claim.is_some_and(|claim| {
        let mut body: Value =
            serde_json::from_slice(&item.body("", claim, None)).unwrap_or_default();
        let annotations = body["metadata"]["annotations"].as_object_mut();
        annotations
            .and_then(|all| all.remove(&marks::item_key("")))
            .is_some()
            && contains(object, &body)
    })
}

/// Removes the marks of `resource`.
pub fn disown(observed: &Observed, resource: &ResourceId) -> Value {
    let items = observed
        .parts_of(Owner::of(resource))
        .map(|part| marks::item_key(&part.manager));
    let annotations: Map<_, _> = items
        .chain([marks::claim_key(resource)])
        .chain(
            observed
                .policy_of(resource)
                .keys(resource)
                .filter(|(_, is_set)| *is_set)
                .map(|(key, _)| key),
        )
        .map(|key| (key, Value::Null))
        .collect();
    let mut metadata = json!({"annotations": annotations});
    if observed
        .claims
        .iter()
        .all(|claim| claim.resource == *resource)
    {
        metadata["labels"] = json!({marks::MANAGED_BY: null});
    }
    metadata
}

/// The patch of `metadata` for an object as it is now. `None` if nothing is left to take.
pub fn take_over(
    kind: &GroupKind,
    object: &Value,
    how: &TakeOver,
    resource: &ResourceId,
) -> Option<Value> {
    let before = elements(&object["metadata"]["managedFields"]);
    let claimant = if let TakeOver::RestoredPart { claimant, .. } = how {
        claimant
    } else {
        resource
    };
    let claim = format!("f:{}", marks::claim_key(claimant));
    let owner_of = |entry: &Value| Some(Manager::parse(entry["manager"].as_str()?)?.owner);
    let is_restorer = |entry: &&mut Value| {
        owner_of(entry).is_none()
            && entry
                .pointer(ANNOTATIONS)
                .is_some_and(|keys| keys.get(&claim).is_some())
    };
    let mut entries = before.to_vec();
    match how {
        TakeOver::Policy(marks) => {
            let keys = marks
                .keys(resource)
                .map(|(key, is_set)| (key, is_set.then_some("true").into()));
            return Some(json!({"annotations": keys.collect::<Map<_, _>>()}));
        }
        TakeOver::FromCapsule(manager) => return from_capsule(object, manager.as_deref()),
        TakeOver::FromReplicator { tool, manager, .. } => {
            entries = handover::managed_fields(object, *tool, manager)?;
        }
        TakeOver::RestoredKeys(manager) | TakeOver::RestoredPart { manager, .. } => {
            let restorer = entries.iter_mut().find(is_restorer)?;
            // The claim keeps the entry from being empty, which the server would drop.
            let mut fields = json!({"f:metadata": {"f:annotations": {&claim: {}}}});
            let mut keys: &[_] = &["f:data", "f:binaryData"];
            if let TakeOver::RestoredPart { with_keys, .. } = how {
                subtract(&mut restorer["fieldsV1"], &fields);
                keys = if *with_keys { keys } else { &[] };
            }
            for &key in keys {
                if let Some(keys) = restorer["fieldsV1"].as_object_mut()?.remove(key) {
                    fields[key] = keys;
                }
            }
            handover::drop_dots(&mut fields);
            let mut own = restorer.clone();
            (own["manager"], own["operation"], own["fieldsV1"]) =
                (json!(manager), json!("Apply"), fields);
            entries.push(own);
        }
        TakeOver::DisownedFields => {
            let text = object.to_string();
            let metadata = Metadata::of(&text).ok()?;
            let claimants: Vec<_> = (metadata.own_claims(kind).own.iter())
                .map(|claim| Owner::of(&claim.resource))
                .collect();
            let claims = |owner| claimants.contains(&owner);
            let own = before
                .iter()
                .filter(|entry| owner_of(entry) == Some(Owner::of(resource)));
            for fields in own.map(|own| without_marks(&own["fieldsV1"], marks::MANAGED_BY)) {
                let is_left = |entry: &&mut Value| {
                    is_disowned(entry["manager"].as_str().unwrap_or_default(), &claims)
                };
                for left in entries.iter_mut().filter(is_left) {
                    subtract(&mut left["fieldsV1"], &fields);
                }
            }
        }
        TakeOver::Vacate => {
            let owner = Owner::of(resource);
            for (at, entry) in entries
                .iter_mut()
                .filter(|entry| owner_of(entry) == Some(owner))
                .enumerate()
            {
                let origin = format!("{}{at}", marks::VACATED_ORIGIN);
                entry["manager"] = Manager {
                    origin: &origin,
                    ..Manager::parse(entry["manager"].as_str()?)?
                }
                .name()
                .into();
            }
            let mut patch = disown(
                &Observed::new(kind, &Metadata::of(&object.to_string()).ok()?),
                resource,
            );
            patch["managedFields"] = entries.into();
            return Some(patch);
        }
        TakeOver::Leave(manager) => {
            let mut named = |name: &str| {
                entries
                    .extract_if(.., |entry| entry["manager"] == name)
                    .last()
            };
            let (mut left, earlier) = (named(manager)?, named(marks::DISOWNED_MANAGER));
            // The label says that the object may be taken back without `adopt`.
            let mut fields = without_marks(&left["fieldsV1"], marks::CREATED_BY);
            earlier.inspect(|earlier| handover::unite(&mut fields, &earlier["fieldsV1"]));
            (left["manager"], left["fieldsV1"]) = (marks::DISOWNED_MANAGER.into(), fields);
            entries.push(left);
            return Some(
                json!({"managedFields": entries, "annotations": {marks::item_key(manager): null}}),
            );
        }
        TakeOver::RestoredFields => {
            for restorer in entries.iter_mut().filter(is_restorer) {
                for own in before
                    .iter()
                    .filter(|entry| owner_of(entry) == Some(Owner::of(resource)))
                {
                    subtract(&mut restorer["fieldsV1"], &own["fieldsV1"]);
                }
            }
        }
    }
    (entries != before).then(|| json!({"managedFields": entries}))
}

/// A `fieldsV1` tree less our marks, but for the one that is `spared`.
fn without_marks(tree: &Value, spared: &str) -> Value {
    let mut marked = json!({});
    for map in ["f:labels", "f:annotations"] {
        let keys = tree["f:metadata"][map]
            .as_object()
            .into_iter()
            .flat_map(Map::keys);
        let is_mark = |key: &str| marks::is_mark(key) && key != spared;
        for key in keys.filter(|key| key.strip_prefix("f:").is_some_and(is_mark)) {
            marked["f:metadata"][map][key] = json!({});
        }
    }
    let mut tree = tree.clone();
    subtract(&mut tree, &marked);
    tree
}

/// The apply that keeps a Secret valid once `manager` has withdrawn: its type, and a blank in each
/// required key that nobody else has set. Other kinds have no blanks that we know of.
pub fn blanks(secret: &Value, manager: &str) -> Option<Value> {
    let kind = secret["type"]
        .as_str()
        .filter(|_| secret["kind"] == "Secret" && secret["apiVersion"] == "v1")?;
    let required: &[_] = match kind {
        "kubernetes.io/dockerconfigjson" => &[(".dockerconfigjson", r#"{"auths":{}}"#)],
        "kubernetes.io/dockercfg" => &[(".dockercfg", "{}")],
        "kubernetes.io/basic-auth" => &[("username", ""), ("password", "")],
        "kubernetes.io/tls" => &[("tls.crt", ""), ("tls.key", "")],
        // The server refuses an empty one.
        "kubernetes.io/ssh-auth" => &[("ssh-privatekey", "\n")],
        _ => &[],
    };
    let metadata = &secret["metadata"];
    let is_ours_alone = |key: &str| {
        let entries = elements(&metadata["managedFields"]).iter();
        let holders = entries.filter(|entry| {
            entry["fieldsV1"]["f:data"]
                .get(format!("f:{key}"))
                .is_some()
        });
        let mut holders = holders
            .filter_map(|entry| entry["manager"].as_str())
            .peekable();
        holders.peek().is_some()
            && holders.all(|holder| holder == manager || holder == marks::OWN_MANAGER)
    };
    let data: Map<_, _> = required
        .iter()
        .filter(|(key, _)| is_ours_alone(key))
        .map(|(key, blank)| {
            (
                key.to_string(),
                data_encoding::BASE64.encode(blank.as_bytes()).into(),
            )
        })
        .collect();
    let guard = json!({"name": metadata["name"], "uid": metadata["uid"], "resourceVersion": metadata["resourceVersion"]});
    Some(
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": guard, "type": kind, "data": data}),
    )
}

/// Removes Capsule's owner references. With `manager`, it also replaces the old label, and
/// hands that manager the old one's fields, so that its next apply drops those it does not name.
fn from_capsule(object: &Value, manager: Option<&str>) -> Option<Value> {
    let metadata = &object["metadata"];
    let mut patch = Value::Null;
    let owners = elements(&metadata["ownerReferences"]);
    let others: Vec<_> = owners
        .iter()
        .filter(|owner| !refers_to(owner, GLOBAL_KIND))
        .collect();
    if others.len() < owners.len() {
        patch["ownerReferences"] = if others.is_empty() {
            Value::Null
        } else {
            json!(others)
        };
    }
    if let Some(manager) = manager.filter(|_| !metadata["labels"][marks::LEGACY].is_null()) {
        patch["labels"] = json!({marks::LEGACY: null, marks::CREATED_BY: marks::REPLICATIONS, marks::MANAGED_BY: marks::REPLICATIONS});
        let mut entries = elements(&metadata["managedFields"]).to_vec();
        let set_the_label = |entry: &Value| {
            entry
                .pointer(LABELS)
                .is_some_and(|labels| labels.get(format!("f:{}", marks::LEGACY)).is_some())
        };
        let already_ours = entries.iter().any(|entry| entry["manager"] == manager);
        if let Some(entry) = entries
            .iter_mut()
            .find(|entry| !already_ours && entry["operation"] == "Update" && set_the_label(entry))
        {
            entry["manager"] = manager.into();
            entry["operation"] = "Apply".into();
            // Policies may select by the old tenant label and annotation, so those stay.
            for pointer in [LABELS, ANNOTATIONS] {
                if let Some(fields) = entry.pointer_mut(pointer).and_then(Value::as_object_mut) {
                    fields.remove(&format!("f:{}", marks::TENANT_LABEL));
                    fields.remove(".");
                }
            }
            if let Some(fields) = entry
                .pointer_mut("/fieldsV1/f:metadata")
                .and_then(Value::as_object_mut)
            {
                fields.retain(|key, owned| {
                    key != "f:finalizers" && key != "f:ownerReferences" && owned != &json!({})
                });
            }
            patch["managedFields"] = entries.into();
        }
    }
    Some(patch).filter(|patch| !patch.is_null())
}
