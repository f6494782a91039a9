//! A ServiceAccount's pull secrets, and the edit that adds or removes ours.
//!
//! The API server treats the list as one value, so it cannot say who added an entry. Each resource
//! records its own entries in an annotation, in the same write: `<resource> <name>,<name>,~<name>`.

use std::{collections::BTreeMap, sync::Arc};

use imbl::{OrdMap, OrdSet};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use crate::model::{
    Failure, Kind, Name, Reason, ResourceId, Version,
    marks::{self, Manager},
    observed::Metadata,
};

/// We add nothing past this many entries in the list and the records together.
const MAX_ENTRIES: usize = 1000;
/// An account's owner can write both. Past these limits, neither is kept in memory.
const MAX_ENTRIES_READ: usize = 1200;
const MAX_BYTES_READ: usize = 128 * 1024;
/// What a name and a record take beside their text.
const NAME_BYTES: usize = 32;
const RECORD_BYTES: usize = 96;
/// Leads a recorded name that stays on the account because its Secret was disowned.
const LEFT: char = '~';

/// A namespace and a name.
pub type AccountKey = (Name, Name);

pub fn account_kind() -> Arc<Kind> {
    Kind::new("v1", "ServiceAccount", "serviceaccounts", true)
}

#[derive(Clone, Debug)]
pub struct Account {
    pub key: AccountKey,
    pub uid: Box<str>,
    pub version: Version,
    pub pull_secrets: Vec<Name>,
    records: Records,
    /// Why we leave the list alone.
    closed: Option<Closed>,
    /// Kubernetes refuses a pod of this account that names a Secret which is not in the list.
    pub is_strict: bool,
}

type Records = BTreeMap<ResourceId, Record>;

#[derive(Clone, Debug, Default, PartialEq)]
struct Record {
    held: Vec<Name>,
    /// Ours again if the resource comes to want them again.
    left: Vec<Name>,
}

#[derive(Clone, Debug, PartialEq)]
enum Closed {
    /// An item of a resource sets the whole list.
    Replicated,
    /// So does a manifest of this tool, which would undo our entries at each of its passes.
    Declared(Box<str>),
    TooLong,
    /// Its tenant's accounts together take too much memory.
    OverBudget(Failure),
}

/// What one resource asks of one account. Only a name that the resource holds there can go.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Wish {
    pub add: Vec<Name>,
    pub remove: Vec<Name>,
    /// These stay if their Secret turns out to have been disowned, which only a read can tell.
    pub remove_unless_disowned: Vec<Name>,
    pub leave: Vec<Name>,
    /// Resources that no longer exist, and whose records therefore keep no name from going.
    pub gone: Vec<ResourceId>,
}

impl Record {
    fn len(&self) -> usize {
        self.held.len() + self.left.len()
    }

    fn annotation(&self, resource: &ResourceId) -> String {
        let left = self.left.iter().map(|name| format!("{LEFT}{name}"));
        let names: Vec<_> = self.held.iter().map(Name::to_string).chain(left).collect();
        format!("{} {}", resource.as_str(), names.join(","))
    }
}

/// The list and the records, or `None` if they are too long to be kept.
fn entries_of(metadata: &Metadata, list: &str) -> serde_json::Result<Option<(Vec<Name>, Records)>> {
    #[derive(Deserialize)]
    struct Entry {
        #[serde(default)]
        name: Name,
    }
    let annotations = metadata.annotations.iter();
    let records = annotations.filter(|(key, _)| key.starts_with(marks::PULL_SECRETS_PREFIX));
    let texts = || records.clone().map(|(_, text)| text.as_str());
    let count = list.matches('{').count() + texts().flat_map(|text| text.split(',')).count();
    if count > MAX_ENTRIES_READ
        || list.len() + texts().map(str::len).sum::<usize>() > MAX_BYTES_READ
    {
        return Ok(None);
    }
    let records = records.filter_map(|(key, text)| {
        let (resource, names) = text.split_once(' ')?;
        let resource =
            ResourceId::parse(resource).filter(|it| *key == marks::pull_secrets_key(it))?;
        let mut record = Record::default();
        for name in names.split(',') {
            match name.strip_prefix(LEFT) {
                Some(name) => record.left.push(name.into()),
                None => record.held.push(name.into()),
            }
        }
        Some((resource, record))
    });
    let list = serde_json::from_str::<Vec<Entry>>(list)?.into_iter();
    Ok(Some((
        list.map(|entry| entry.name).collect(),
        records.collect(),
    )))
}

/// `has_ours` is whether the list has an entry that we added.
fn declarer(metadata: &Metadata, has_ours: bool) -> Option<Closed> {
    let mut owners = metadata.managed_fields.iter().filter(|entry| {
        let fields = entry.fields_v1.map_or("", RawValue::get);
        fields.contains("\"f:imagePullSecrets\"")
    });
    if owners
        .clone()
        .any(|entry| Manager::parse(&entry.manager).is_some())
        && !metadata
            .own_claims(&account_kind().group_kind)
            .own
            .is_empty()
    {
        return Some(Closed::Replicated);
    }
    // OpenShift applies the list too, and keeps the entries that it finds. Helm 3 sends patches.
    let tool = owners.find(|entry| {
        entry.operation == "Apply" && !entry.manager.starts_with("openshift.io/")
            || entry.manager == "helm"
    });
    let manifest = metadata
        .annotations
        .get("kubectl.kubernetes.io/last-applied-configuration");
    let is_in_manifest = manifest.is_some_and(|text| text.contains("\"imagePullSecrets\":["));
    let tool = tool
        .map(|entry| &*entry.manager)
        .or((is_in_manifest && !has_ours).then_some("kubectl apply"));
    tool.map(|tool| Closed::Declared(tool.into()))
}

impl Account {
    pub fn decode(object: &str) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Object<'a> {
            #[serde(borrow)]
            metadata: Metadata<'a>,
            image_pull_secrets: Option<&'a RawValue>,
        }
        let Object {
            metadata,
            image_pull_secrets,
        } = serde_json::from_str(object)?;
        let entries = entries_of(&metadata, image_pull_secrets.map_or("[]", RawValue::get))?;
        let too_long = entries.is_none().then_some(Closed::TooLong);
        let (pull_secrets, records) = entries.unwrap_or_default();
        let mut held = records.values().flat_map(|record| &record.held);
        let has_ours = held.any(|name| pull_secrets.contains(name));
        let strict = metadata
            .annotations
            .get("kubernetes.io/enforce-mountable-secrets");
        Ok(Self {
            key: (
                metadata.namespace.as_ref().into(),
                metadata.name.as_ref().into(),
            ),
            uid: metadata.uid.as_ref().into(),
            version: Version::parse(&metadata.resource_version),
            closed: too_long.or_else(|| declarer(&metadata, has_ours)),
            // The words that Go's ParseBool takes for true.
            is_strict: strict
                .is_some_and(|word| ["1", "t", "true"].contains(&&*word.to_lowercase())),
            pull_secrets,
            records,
        })
    }

    /// An estimate of the memory that the list and the records take.
    pub fn bytes(&self) -> usize {
        let recorded = self
            .records
            .values()
            .flat_map(|record| [&record.held, &record.left]);
        let names = recorded.chain([&self.pull_secrets]).flatten();
        let resources = self
            .records
            .keys()
            .map(|resource| resource.as_str().len() + RECORD_BYTES);
        names
            .map(|name| name.len() + NAME_BYTES)
            .chain(resources)
            .sum()
    }

    /// Drops the list and the records, so that the account is left alone and fails with `refusal`.
    pub fn shed(&mut self, refusal: Failure) {
        (self.pull_secrets, self.records) = Default::default();
        self.closed = Some(Closed::OverBudget(refusal));
    }

    /// The resources that hold an entry.
    pub fn holders(&self) -> impl Iterator<Item = &ResourceId> {
        let holding = self
            .records
            .iter()
            .filter(|(_, record)| !record.held.is_empty());
        holding.map(|(resource, _)| resource)
    }

    pub fn held_by(&self, resource: &ResourceId) -> &[Name] {
        self.records
            .get(resource)
            .map_or(&[], |record| &record.held)
    }

    /// Whether the two differ in nothing that a wish reads.
    pub fn same_state(&self, other: &Self) -> bool {
        (
            &self.uid,
            &self.pull_secrets,
            &self.records,
            &self.closed,
            self.is_strict,
        ) == (
            &other.uid,
            &other.pull_secrets,
            &other.records,
            &other.closed,
            other.is_strict,
        )
    }

    /// Why the account's pods lack a name of the wish and will not get it from us, with the cure.
    /// `is_admitted` is whether admission gives pods the names.
    pub fn refusal(&self, wish: &Wish, is_admitted: bool) -> Option<Failure> {
        if is_admitted && !self.is_strict {
            return None;
        }
        let missing = wish
            .add
            .iter()
            .find(|name| !self.pull_secrets.contains(name))?;
        let why = match self
            .closed
            .as_ref()
            .or(self.is_full().then_some(&Closed::TooLong))?
        {
            Closed::Replicated => format!(
                "an item of a resource sets its whole imagePullSecrets; name {missing} in that item, or take the list out of it"
            ),
            Closed::Declared(tool) => format!(
                "{tool:?} declares its imagePullSecrets; add `- name: {missing}` to that list in the account's manifest, or take the list out of it"
            ),
            Closed::OverBudget(failure) => return Some(failure.clone()),
            Closed::TooLong => format!(
                "its imagePullSecrets and their records have {MAX_ENTRIES} entries or more; shorten the list to make room for {missing}"
            ),
        };
        Some(Failure::new(Reason::Conflict, why))
    }

    fn is_full(&self) -> bool {
        self.pull_secrets.len() + self.records.values().map(Record::len).sum::<usize>()
            >= MAX_ENTRIES
    }

    pub fn needs_edit(&self, resource: &ResourceId, wish: &Wish) -> bool {
        let mut edited = self.clone();
        edited.grant(resource, wish);
        !edited.same_state(self)
    }

    /// Edits this copy as far as the wish can be fulfilled.
    pub fn grant(&mut self, resource: &ResourceId, wish: &Wish) {
        if self.closed.is_some() {
            self.records.remove(resource);
            return;
        }
        for name in wish.remove.iter().chain(&wish.remove_unless_disowned) {
            if self.held_by(resource).contains(name) {
                self.remove(resource, name, &wish.gone);
            }
        }
        let own = self.records.entry(resource.clone()).or_default();
        own.left
            .extend(own.held.extract_if(.., |name| wish.leave.contains(name)));
        for name in &wish.add {
            let is_listed = self.pull_secrets.contains(name);
            // A listed name that no resource has recorded is its owner's, and never ours to remove.
            let is_recorded =
                |record: &Record| record.held.contains(name) || record.left.contains(name);
            if is_listed && !self.records.values().any(is_recorded) || self.is_full() {
                continue;
            }
            self.pull_secrets.extend((!is_listed).then(|| name.clone()));
            let own = self.records.entry(resource.clone()).or_default();
            own.left.retain(|other| other != name);
            own.held
                .extend((!own.held.contains(name)).then(|| name.clone()));
        }
        self.records.retain(|_, record| record.len() > 0);
    }

    fn remove(&mut self, resource: &ResourceId, name: &Name, gone: &[ResourceId]) {
        for (recorder, record) in &mut self.records {
            record.left.retain(|other| other != name);
            if recorder == resource || gone.contains(recorder) {
                record.held.retain(|other| other != name);
            }
        }
        if self
            .records
            .values()
            .all(|record| !record.held.contains(name))
        {
            self.pull_secrets.retain(|other| other != name);
        }
    }

    /// A merge patch, which cannot create an account, for this version alone.
    pub fn patch_to(&self, edited: &Self) -> Value {
        let mut patch =
            json!({"metadata": {"uid": self.uid, "resourceVersion": self.version.to_string()}});
        for resource in self.records.keys().chain(edited.records.keys()) {
            let record = edited.records.get(resource);
            if record != self.records.get(resource) {
                let annotation = record.map(|record| record.annotation(resource));
                patch["metadata"]["annotations"][marks::pull_secrets_key(resource)] =
                    annotation.into();
            }
        }
        if edited.pull_secrets != self.pull_secrets {
            let entries: Vec<_> = edited
                .pull_secrets
                .iter()
                .map(|name| json!({"name": name}))
                .collect();
            patch["imagePullSecrets"] = Some(entries).filter(|entries| !entries.is_empty()).into();
        }
        patch
    }
}

/// A cheap immutable snapshot.
#[derive(Clone, Debug, Default)]
pub struct Accounts {
    by_key: OrdMap<AccountKey, Arc<Account>>,
    by_recorder: OrdSet<(ResourceId, AccountKey)>,
}

impl Accounts {
    pub fn set(&mut self, key: &AccountKey, account: Option<Arc<Account>>) {
        for resource in self.by_key.remove(key).iter().flat_map(|old| old.holders()) {
            self.by_recorder.remove(&(resource.clone(), key.clone()));
        }
        if let Some(account) = account {
            let recorders = account
                .holders()
                .map(|resource| (resource.clone(), key.clone()));
            self.by_recorder.extend(recorders);
            self.by_key.insert(key.clone(), account);
        }
    }

    pub fn get(&self, key: &AccountKey) -> Option<&Arc<Account>> {
        self.by_key.get(key)
    }

    pub fn keys_in<'a>(&'a self, namespace: &'a Name) -> impl Iterator<Item = &'a AccountKey> {
        let from = self
            .by_key
            .range((namespace.clone(), Name::default())..)
            .map(|(key, _)| key);
        from.take_while(move |(other, _)| other == namespace)
    }

    pub fn recorded_by<'a>(
        &'a self,
        resource: &'a ResourceId,
    ) -> impl Iterator<Item = &'a AccountKey> {
        let from = self
            .by_recorder
            .range((resource.clone(), AccountKey::default())..);
        from.take_while(move |(other, _)| other == resource)
            .map(|(_, key)| key)
    }
}
