//! A resource of either group, read as plain JSON so that no field is lost on the way.

use std::collections::BTreeMap;
use std::fmt;

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::{Map, Value};

use crate::api::{
    GLOBAL_KIND, TENANT_KIND,
    status::{NEVER_OBSERVED, READY},
};
use crate::model::{
    elements,
    marks::{self, REQUESTED_AT},
};

/// Present while a move is under way. Its value is a JSON object with the
/// original values of the spec fields that the move has overridden.
pub const MIGRATING: &str = "tenant-replicator.dev/migrating";

/// Names a resource in both groups. Only a TenantResource has a namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id {
    pub namespace: Option<String>,
    pub name: String,
}

impl Id {
    pub fn kind(&self) -> &'static str {
        match self.namespace {
            Some(_) => TENANT_KIND,
            None => GLOBAL_KIND,
        }
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.kind(), self.name),
            None => write!(f, "{} {}", self.kind(), self.name),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Resource(pub DynamicObject);

impl Resource {
    pub fn id(&self) -> Id {
        Id {
            namespace: self.0.namespace(),
            name: self.0.name_any(),
        }
    }

    pub fn spec(&self) -> &Value {
        &self.0.data["spec"]
    }

    pub fn status(&self) -> &Value {
        &self.0.data["status"]
    }

    pub fn entries(&self) -> &[Value] {
        elements(&self.status()["processedItems"])
    }

    /// Whether the status leaves entries out, as ours does to stay small.
    pub fn is_truncated(&self) -> bool {
        self.status()["size"].as_u64() > Some(self.entries().len() as u64)
    }

    pub fn is_deleting(&self) -> bool {
        self.0.metadata.deletion_timestamp.is_some()
    }

    pub fn is_cordoned(&self) -> bool {
        self.spec()["cordoned"] == true || self.is_paused()
    }

    fn is_paused(&self) -> bool {
        marks::pauses(self.0.annotations().get(marks::PAUSED))
    }

    /// Whether the CRD of a release before 0.3.0 may have filled in a `deletion: Remove`.
    pub fn may_be_defaulted(&self) -> bool {
        self.has_annotation(marks::DEFAULTED)
            || self.has_annotation(marks::KINDS) && !self.has_annotation(marks::SELECTORS)
    }

    pub fn has_annotation(&self, key: &str) -> bool {
        self.0.annotations().contains_key(key)
    }

    /// The original values of the spec fields that a move has overridden.
    pub fn overridden(&self) -> Map<String, Value> {
        let recorded = self.0.annotations().get(MIGRATING);
        recorded
            .and_then(|text| serde_json::from_str(text).ok())
            .unwrap_or_default()
    }

    /// The spec as its author wrote it. A pause becomes a cordon, which Capsule knows too.
    pub fn original_spec(&self) -> Value {
        let mut spec = self.spec().as_object().cloned().unwrap_or_default();
        spec.extend(self.overridden());
        spec.extend(self.is_paused().then(|| ("cordoned".into(), true.into())));
        Value::Object(spec)
    }

    /// Whether a move has made it safe to delete.
    pub fn is_released(&self) -> bool {
        self.spec()["pruningOnDelete"] == false && self.overridden().contains_key("pruningOnDelete")
    }

    /// `None` if its controller does not report generations, as Capsule 0.7.2 does not.
    pub fn is_observed(&self) -> Option<bool> {
        // Our CRD's default says only that no controller has reported.
        let observed = self.status()["observedGeneration"]
            .as_i64()
            .filter(|observed| *observed != NEVER_OBSERVED)?;
        Some(Some(observed) >= self.0.metadata.generation)
    }

    pub fn ready_condition(&self) -> Option<&Value> {
        let conditions = elements(&self.status()["conditions"]);
        conditions.iter().find(|found| found["type"] == READY)
    }

    pub fn is_ready(&self) -> bool {
        self.is_observed() == Some(true)
            && self
                .ready_condition()
                .is_some_and(|ready| ready["status"] == "True")
    }

    /// Whether its last pass failed and no other is requested.
    pub fn has_failed_and_rests(&self) -> bool {
        self.is_observed() == Some(true) && !self.is_ready() && !self.has_annotation(REQUESTED_AT)
    }

    pub fn dependencies(&self) -> impl Iterator<Item = Id> {
        elements(&self.spec()["dependsOn"])
            .iter()
            .filter_map(|dependency| dependency["name"].as_str())
            .map(|name| Id {
                namespace: self.0.namespace(),
                name: name.to_owned(),
            })
    }
}

/// What one name stands for in the group that it leaves and the group that it joins.
#[derive(Clone, Debug)]
pub struct Pair {
    pub id: Id,
    pub old: Option<Resource>,
    pub new: Option<Resource>,
}

impl Pair {
    /// Sorted by name, GlobalTenantResources first.
    pub fn join(old: Vec<Resource>, new: Vec<Resource>) -> Vec<Pair> {
        let mut by_id = BTreeMap::<Id, (Option<Resource>, Option<Resource>)>::new();
        for resource in old {
            let id = resource.id();
            by_id.entry(id).or_default().0 = Some(resource);
        }
        for resource in new {
            let id = resource.id();
            by_id.entry(id).or_default().1 = Some(resource);
        }
        by_id
            .into_iter()
            .map(|(id, (old, new))| Pair { id, old, new })
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_paused_resource_moves_as_a_cordoned_one() {
        for (pause, is_cordoned) in [("true", true), ("false", false)] {
            let metadata = json!({"name": "a", "annotations": {marks::PAUSED: pause}});
            let object = json!({"metadata": metadata, "spec": {"cordoned": false}});
            let resource = Resource(serde_json::from_value(object).unwrap());
            assert_eq!(resource.is_cordoned(), is_cordoned);
            assert_eq!(resource.original_spec(), json!({"cordoned": is_cordoned}));
        }
    }
}
