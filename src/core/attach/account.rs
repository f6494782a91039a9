//! A ServiceAccount's pull secrets, and the edit that adds or removes ours.
//!
//! The API server treats the list as one value, so it cannot say who added an entry. Each resource
//! records its own entries in an annotation, in the same write.

use std::{collections::HashSet, sync::Arc};

use imbl::{OrdMap, OrdSet};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::model::{
    Failure, Kind, Name, Reason, ResourceId, Version,
    marks::{self, Manager},
    observed::Metadata,
};

/// An account's owner can write its records too, and must not make them costly to read.
const MAX_RECORDED: usize = 1000;

/// A namespace and a name.
pub type AccountKey = (Name, Name);

pub fn account_kind() -> Arc<Kind> {
    Kind::new("v1", "ServiceAccount", "serviceaccounts", true)
}

#[derive(Debug)]
pub struct Account {
    pub key: AccountKey,
    pub uid: Box<str>,
    pub version: Version,
    pub pull_secrets: Vec<Name>,
    /// The entries that each resource has added.
    pub records: Vec<(ResourceId, Vec<Name>)>,
    /// The manager, other than ours, that has written the list.
    pub editor: Option<Box<str>>,
    /// An item of a resource sets the whole list, and would undo any entry of ours.
    list_is_replicated: bool,
}

/// What one resource asks of one account. Any other entry that it has recorded goes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Wish {
    pub add: Vec<Name>,
    /// Stay if they are there, and are not added.
    pub keep: Vec<Name>,
    /// Stay, and are ours no longer.
    pub leave: Vec<Name>,
    /// As `leave` if the Secret of that name turns out to have been disowned.
    pub leave_if_disowned: Vec<Name>,
}

#[derive(Debug, PartialEq)]
pub struct Edit {
    pub pull_secrets: Vec<Name>,
    pub record: Vec<Name>,
}

impl Account {
    pub fn decode(object: &str) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Object<'a> {
            #[serde(borrow)]
            metadata: Metadata<'a>,
            image_pull_secrets: Option<Vec<Entry>>,
        }
        #[derive(Deserialize)]
        struct Entry {
            #[serde(default)]
            name: Name,
        }
        let Object {
            metadata,
            image_pull_secrets,
        } = serde_json::from_str(object)?;
        let records = metadata
            .annotations
            .iter()
            .filter(|(key, _)| key.starts_with(marks::PULL_SECRETS_PREFIX));
        let records = records.filter_map(|(key, value)| {
            let (resource, names) = value.split_once(' ')?;
            let resource = ResourceId::parse(resource)
                .filter(|resource| *key == marks::pull_secrets_key(resource))?;
            Some((
                resource,
                names
                    .split(',')
                    .take(MAX_RECORDED)
                    .map(Name::from)
                    .collect(),
            ))
        });
        let mut writers = metadata.managed_fields.iter().filter(|entry| {
            entry
                .fields_v1
                .is_some_and(|fields| fields.get().contains("\"f:imagePullSecrets\""))
        });
        let is_claimed = metadata.claims().next().is_some();
        Ok(Self {
            key: (
                metadata.namespace.as_ref().into(),
                metadata.name.as_ref().into(),
            ),
            uid: metadata.uid.as_ref().into(),
            version: Version::parse(&metadata.resource_version),
            pull_secrets: image_pull_secrets
                .into_iter()
                .flatten()
                .map(|entry| entry.name)
                .collect(),
            records: records.collect(),
            list_is_replicated: is_claimed
                && writers
                    .clone()
                    .any(|entry| Manager::parse(&entry.manager).is_some()),
            editor: writers
                .find(|entry| entry.manager != marks::OWN_MANAGER)
                .map(|entry| entry.manager.as_ref().into()),
        })
    }

    pub fn record_of(&self, resource: &ResourceId) -> &[Name] {
        let found = self
            .records
            .iter()
            .find(|(recorder, _)| recorder == resource);
        found.map_or(&[], |(_, names)| names)
    }

    /// Whether the two differ in nothing that a decision reads.
    pub fn same_state(&self, other: &Self) -> bool {
        (
            &self.uid,
            &self.pull_secrets,
            &self.records,
            self.list_is_replicated,
        ) == (
            &other.uid,
            &other.pull_secrets,
            &other.records,
            other.list_is_replicated,
        )
    }

    /// `None` if the account is as wished.
    pub fn edit(&self, resource: &ResourceId, wish: &Wish) -> Result<Option<Edit>, Failure> {
        let (old, mut list) = (self.record_of(resource), self.pull_secrets.clone());
        if self.list_is_replicated {
            return match wish.add.iter().find(|name| !list.contains(name)) {
                _ if !old.is_empty() => Ok(Some(Edit {
                    pull_secrets: list,
                    record: Vec::new(),
                })),
                Some(missing) => Err(Failure::new(
                    Reason::Conflict,
                    format_args!(
                        "an item of a resource sets its whole imagePullSecrets; name {missing} in that item, or take the list out of it"
                    ),
                )),
                None => Ok(None),
            };
        }
        let others = self.records.iter().filter(|(other, _)| other != resource);
        let shared: HashSet<_> = others.flat_map(|(_, names)| names).collect();
        let mut listed: HashSet<_> = self.pull_secrets.iter().collect();
        let stays = |name: &&Name| {
            wish.add.contains(name) || wish.keep.contains(name) && listed.contains(name)
        };
        let mut record: Vec<_> = old.iter().filter(stays).cloned().collect();
        let goes = |name: &&Name| {
            !record.contains(name) && !wish.leave.contains(name) && !shared.contains(name)
        };
        let gone: HashSet<_> = old.iter().filter(goes).collect();
        list.retain(|name| !gone.contains(name));
        for name in &wish.add {
            let is_new = listed.insert(name);
            // An entry that no resource has recorded is its owner's, and so never ours to remove.
            if (is_new || shared.contains(name)) && !record.contains(name) {
                record.push(name.clone());
            }
            list.extend(is_new.then(|| name.clone()));
        }
        Ok(
            (list != self.pull_secrets || record != old).then_some(Edit {
                pull_secrets: list,
                record,
            }),
        )
    }

    /// A merge patch, which cannot create an account, for this version alone.
    pub fn patch(&self, resource: &ResourceId, edit: &Edit) -> Value {
        let record = (!edit.record.is_empty())
            .then(|| format!("{} {}", resource.as_str(), edit.record.join(",")));
        let mut patch = json!({"metadata": {
            "uid": self.uid,
            "resourceVersion": self.version.to_string(),
            "annotations": {marks::pull_secrets_key(resource): record},
        }});
        if edit.pull_secrets != self.pull_secrets {
            let entries: Vec<_> = edit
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
        for (resource, _) in self.by_key.remove(key).iter().flat_map(|old| &old.records) {
            self.by_recorder.remove(&(resource.clone(), key.clone()));
        }
        if let Some(account) = account {
            let recorders = account
                .records
                .iter()
                .map(|(resource, _)| (resource.clone(), key.clone()));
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
