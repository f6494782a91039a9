//! `metadata.managedFields`: who owns which field, and how each write changes that.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    Result,
    call::Call,
    defaults,
    fields::{self, Difference, Fields},
    refusal::{self, Cause},
    value::{elements, set, text, time},
};

const APPLY: &str = "Apply";
const UPDATE: &str = "Update";

#[derive(Default)]
pub struct Managers(Vec<Entry>);

struct Entry {
    id: Id,
    time: Value,
    fields: Fields,
}

/// One name is two managers if it both applies and updates.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Id {
    name: String,
    operation: &'static str,
    subresource: String,
}

impl Id {
    fn of(call: &Call, operation: &'static str) -> Self {
        Self {
            name: call.manager().to_owned(),
            operation,
            subresource: call.subresource.to_owned(),
        }
    }
}

impl Managers {
    /// Empty if any entry cannot be read.
    pub fn decode(entries: &Value) -> Self {
        let decode = |entry: &Value| {
            let id = Id {
                name: text(&entry["manager"]).to_owned(),
                operation: [APPLY, UPDATE]
                    .into_iter()
                    .find(|known| entry["operation"] == *known)?,
                subresource: text(&entry["subresource"]).to_owned(),
            };
            Some(Entry {
                id,
                time: entry["time"].clone(),
                fields: fields::from_fields_v1(&entry["fieldsV1"]),
            })
        };
        let entries: Option<_> = elements(entries).iter().map(decode).collect();
        Self(entries.unwrap_or_default())
    }

    /// Null if nobody owns anything.
    pub fn encode(mut self, api_version: &str) -> Value {
        self.0.retain(|entry| !entry.fields.is_empty());
        self.0.sort_by(|a, b| a.rank().cmp(&b.rank()));
        let encode = |entry: Entry| {
            let mut encoded = json!({
                "manager": entry.id.name,
                "operation": entry.id.operation,
                "apiVersion": api_version,
                "fieldsType": "FieldsV1",
            });
            encoded["fieldsV1"] = fields::to_fields_v1(&entry.fields);
            set(&mut encoded, "time", entry.time);
            if !entry.id.subresource.is_empty() {
                encoded["subresource"] = entry.id.subresource.into();
            }
            encoded
        };
        match self.is_empty() {
            true => Value::Null,
            false => self.0.into_iter().map(encode).collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Any write but an apply: the writer takes what it changes, without a conflict.
    pub fn update(&mut self, call: &Call, old: &Value, new: &Value, now: Timestamp) {
        self.update_as(Id::of(call, UPDATE), old, new, now);
    }

    fn update_as(&mut self, id: Id, old: &Value, new: &Value, now: Timestamp) {
        let difference = Difference::between(old, new);
        self.release(&difference);
        if !difference.changed.is_empty() {
            let entry = self.entry(id);
            entry.fields.extend(difference.changed);
            entry.time = time(now);
        }
    }

    /// Returns `old` with `body` applied.
    pub fn apply(
        &mut self,
        call: &Call,
        old: &Value,
        body: Value,
        now: Timestamp,
    ) -> Result<Value> {
        if self.is_empty() {
            let id = Id {
                name: "before-first-apply".to_owned(),
                ..Id::of(call, UPDATE)
            };
            self.update_as(id, &defaults::blank(call.kind), old, now);
        }
        let id = Id::of(call, APPLY);
        let wanted = fields::applied(&body);
        let mut dropped = std::mem::take(&mut self.entry(id.clone()).fields);
        dropped.retain(|field| !wanted.contains(field));

        let mut new = old.clone();
        fields::merge("", &mut new, body);
        if !dropped.is_empty() {
            let owners: Vec<_> = (self.0.iter().map(|entry| &entry.fields))
                .chain([&wanted])
                .collect();
            fields::prune("", &mut new, &dropped, &owners);
        }

        let difference = Difference::between(old, &new);
        if call.parameter("force") != "true" {
            self.refuse_conflicts(&difference.changed, call.kind.api_version)?;
        }
        self.release(&difference);
        let entry = self.entry(id);
        entry.fields = wanted;
        // An applier that only comes to share fields gets no time at all.
        if new != *old {
            entry.time = time(now);
        }
        Ok(new)
    }

    fn refuse_conflicts(&self, changed: &Fields, api_version: &str) -> Result<()> {
        let mut causes = Vec::new();
        for Entry { id, fields, .. } in &self.0 {
            for field in fields.intersection(changed) {
                let mut message = format!("conflict with {:?}", id.name);
                if !id.subresource.is_empty() {
                    message += &format!(" with subresource {:?}", id.subresource);
                }
                if id.operation == UPDATE {
                    message += &format!(" using {api_version}");
                }
                let field = fields::display(field);
                causes.push(Cause::new("FieldManagerConflict", &field, message));
            }
        }
        match causes.is_empty() {
            true => Ok(()),
            false => Err(refusal::field_conflicts(&causes)),
        }
    }

    fn release(&mut self, Difference { changed, removed }: &Difference) {
        for entry in &mut self.0 {
            (entry.fields).retain(|field| !changed.contains(field) && !removed.contains(field));
        }
    }

    fn entry(&mut self, id: Id) -> &mut Entry {
        let index = self.0.iter().position(|entry| entry.id == id);
        let index = index.unwrap_or_else(|| {
            self.0.push(Entry {
                id,
                time: Value::Null,
                fields: Fields::new(),
            });
            self.0.len() - 1
        });
        &mut self.0[index]
    }
}

impl Entry {
    fn rank(&self) -> (&str, &str, &Id) {
        (self.id.operation, text(&self.time), &self.id)
    }
}

/// Whether two lists of entries differ in their times at most.
pub fn same_but_for_times(old: &Value, new: &Value) -> bool {
    let same = |a: &Value, b: &Value| {
        (["manager", "operation", "subresource", "fieldsV1"].iter()).all(|key| a[key] == b[key])
    };
    let (old, new) = (elements(old), elements(new));
    old.len() == new.len() && old.iter().zip(new).all(|(a, b)| same(a, b))
}
