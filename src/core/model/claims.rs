//! Which marks on an object are its own. Operators copy labels and annotations to what they make,
//! often under the same name, so a claim names the kind too.
//!
//! The replica guard must take for a claim whatever [`Metadata::own_claims`] does, or a tenant
//! could forge one.

use serde_json::{Value, value::RawValue};
use smallvec::SmallVec;

use super::{
    GroupKind, ObjectKey, ResourceId,
    marks::{self, Manager, Owner},
    metadata::{Metadata, refers_to},
};
use crate::api::GLOBAL_KIND;

/// A resource's hold on an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim {
    pub resource: ResourceId,
    pub created: bool,
    /// It is spelt without the object's kind, as releases before 0.3.0 did.
    pub kindless: bool,
}

/// The object that a claim was written for.
struct Subject<'a> {
    kind: Option<&'a str>,
    namespace: &'a str,
    name: &'a str,
}

/// The pieces of `Secret`, or of `Deployment.apps`.
fn spelt(kind: &GroupKind) -> impl Iterator<Item = &str> {
    let dot = if kind.group.is_empty() { "" } else { "." };
    [&*kind.kind, dot, &*kind.group].into_iter()
}

impl Claim {
    /// The value names the object, so that a copy of the annotation is no claim.
    pub fn value(&self, object: &ObjectKey) -> String {
        let role = if self.created { "created" } else { "adopted" };
        let kind = match self.kindless {
            true => String::new(),
            false => spelt(&object.group_kind).chain([" "]).collect(),
        };
        let resource = self.resource.as_str();
        format!(
            "{role} {resource} {kind}{}/{}",
            object.namespace, object.name
        )
    }

    fn parse<'a>(key: &str, value: &'a str) -> Option<(Self, Subject<'a>)> {
        let mut words = value.splitn(3, ' ');
        let created = match words.next()? {
            "created" => true,
            "adopted" => false,
            _ => return None,
        };
        let resource = ResourceId::parse(words.next()?)?;
        // A name may have spaces in it, as a Role's can.
        let (start, name) = words.next()?.split_once('/')?;
        let (kind, namespace) = match start.split_once(' ') {
            Some((kind, namespace)) => (Some(kind), namespace),
            None => (None, start),
        };
        (key == marks::claim_key(&resource)).then(|| {
            let claim = Self {
                resource,
                created,
                kindless: kind.is_none(),
            };
            let subject = Subject {
                kind,
                namespace,
                name,
            };
            (claim, subject)
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fit {
    Own,
    /// Nothing tells whether the object is a restored replica, or has inherited the claim.
    Doubtful,
    /// It was written for an object of another kind.
    Inherited,
    /// The object is a replica's copy, under another name or in another namespace.
    Elsewhere,
}

/// What the claims on an object say.
#[derive(Default)]
pub struct Claims {
    pub own: SmallVec<[Claim; 1]>,
    /// These let a resource take back an object that it wants, and are no proof for a delete.
    pub doubtful: Vec<Claim>,
    /// Our labels on the object came from an object of another kind, and say nothing of this one.
    pub inherited_labels: bool,
}

impl Metadata<'_> {
    /// The claims that name this namespace and name. They may be for an object of another kind.
    pub fn claims(&self) -> impl Iterator<Item = Claim> {
        let named = self.written().filter(|(_, _, subject)| self.is(subject));
        named.map(|(_, claim, _)| claim)
    }

    pub fn own_claims(&self, kind: &GroupKind) -> Claims {
        let (mut claims, mut is_marked) = (Claims::default(), false);
        for (key, claim, subject) in self.written() {
            is_marked = true;
            match self.fit(kind, key, &claim, &subject) {
                Fit::Own => claims.own.push(claim),
                Fit::Doubtful => claims.doubtful.push(claim),
                Fit::Inherited => claims.inherited_labels = true,
                Fit::Elsewhere => {}
            }
        }
        // A disowned replica, or one of Capsule's, has only labels to pass on.
        let is_controller =
            |owner: &Value| owner["controller"] == true && !refers_to(owner, GLOBAL_KIND);
        claims.inherited_labels |= !is_marked
            && self.owner_references.iter().any(is_controller)
            && !self.has_a_resources_manager();
        claims.inherited_labels &= !claims.own.iter().any(|claim| claim.created);
        claims
    }

    fn written(&self) -> impl Iterator<Item = (&str, Claim, Subject<'_>)> {
        let all = self.annotations.iter();
        all.filter(|(key, _)| key.starts_with(marks::CLAIM_PREFIX))
            .filter_map(|(key, value)| {
                let (claim, subject) = Claim::parse(key, value)?;
                Some((key.as_str(), claim, subject))
            })
    }

    fn is(&self, subject: &Subject) -> bool {
        subject.namespace == self.namespace && subject.name == self.name
    }

    fn fit(&self, kind: &GroupKind, key: &str, claim: &Claim, subject: &Subject) -> Fit {
        let fit = match subject.kind {
            Some(named) if named.bytes().eq(spelt(kind).flat_map(str::bytes)) => Fit::Own,
            Some(_) => Fit::Inherited,
            None if self.has_applied(Owner::of(&claim.resource), key) => Fit::Own,
            None => self.fit_without_record(kind, subject),
        };
        match fit {
            Fit::Own | Fit::Doubtful if !self.is(subject) => Fit::Elsewhere,
            fit => fit,
        }
    }

    fn has_a_resources_manager(&self) -> bool {
        (self.managed_fields.iter()).any(|entry| Manager::parse(&entry.manager).is_some())
    }

    /// Operators copy no `managedFields`.
    fn has_applied(&self, owner: Owner, claim_key: &str) -> bool {
        self.managed_fields.iter().any(|entry| {
            entry.operation == "Apply"
                && Manager::parse(&entry.manager).is_some_and(|manager| manager.owner == owner)
                && (entry.fields_v1.map_or("", RawValue::get)).contains(claim_key)
        })
    }

    /// A restore may drop `managedFields` too. What is left to go by is that an operator's product
    /// is mostly owned by its original, and that a copy records the kind of its source.
    fn fit_without_record(&self, kind: &GroupKind, subject: &Subject) -> Fit {
        let owners = &self.owner_references;
        let mut sources = (self.annotations.iter())
            .filter(|(key, _)| key.starts_with(marks::ITEM_PREFIX))
            .filter_map(|(_, record)| Some(record.split_once(' ')?.1.split_once(' ')?.0));
        if owners.iter().any(|owner| owner["name"] == subject.name)
            || sources.clone().any(|source| source != &*kind.kind)
        {
            Fit::Inherited
        } else if owners.is_empty() && sources.next().is_some() && !self.has_a_resources_manager() {
            // Beside a manager, the source could be that of another resource, which has adopted it.
            Fit::Own
        } else {
            Fit::Doubtful
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;

    use super::*;
    use crate::model::TypeName;

    const PULL: &str = "capsule.clastix.io/GlobalTenantResource/pull";

    fn resource() -> ResourceId {
        ResourceId::parse(PULL).unwrap()
    }

    /// The numbers of own and doubtful claims on the Secret `a/b`, and whether its labels are inherited.
    fn judged(subject: &str, record: &str, mut metadata: Value) -> (usize, usize, bool) {
        (metadata["namespace"], metadata["name"]) = ("a".into(), "b".into());
        if !subject.is_empty() {
            metadata["annotations"] = json!({
                marks::claim_key(&resource()): format!("created {PULL} {subject}"),
                marks::item_key("any"): format!("0123 {record}"),
            });
        }
        let text = json!({"metadata": metadata}).to_string();
        let kind = TypeName::new("v1", "Secret").group_kind();
        let claims = Metadata::of(&text).unwrap().own_claims(&kind);
        (
            claims.own.len(),
            claims.doubtful.len(),
            claims.inherited_labels,
        )
    }

    const OWN: (usize, usize, bool) = (1, 0, false);
    const DOUBTFUL: (usize, usize, bool) = (0, 1, false);
    const INHERITED: (usize, usize, bool) = (0, 0, true);
    const NONE: (usize, usize, bool) = (0, 0, false);

    fn owned_by(name: &str) -> Value {
        json!({"ownerReferences": [{"kind": "ExternalSecret", "name": name, "controller": true}]})
    }

    #[test]
    fn a_claim_is_read_as_it_was_written() {
        for (api_version, namespace, name, kindless, spelt) in [
            ("v1", "a", "b", false, "Thing a/b"),
            ("x.io/v1", "", "b c", false, "Thing.x.io /b c"),
            ("x.io/v1", "a", "b c", true, "a/b c"),
        ] {
            let group_kind = TypeName::new(api_version, "Thing").group_kind();
            let claim = Claim {
                resource: resource(),
                created: true,
                kindless,
            };
            let value = claim.value(&ObjectKey {
                namespace: namespace.into(),
                group_kind: Arc::new(group_kind),
                name: name.into(),
            });
            assert_eq!(value, format!("created {PULL} {spelt}"));
            let (read, subject) = Claim::parse(&marks::claim_key(&resource()), &value).unwrap();
            assert_eq!(
                (read, subject.namespace, subject.name),
                (claim, namespace, name)
            );
        }
    }

    #[test]
    fn a_claim_holds_only_on_the_object_that_it_names() {
        for (subject, expected) in [
            ("Secret a/b", OWN),
            ("Secret a/c", NONE),
            ("Secret c/b", NONE),
            ("ConfigMap a/b", INHERITED),
            ("Secret.x.io a/b", INHERITED),
            ("Secret. a/b", INHERITED),
            ("ExternalSecret.x.io a/c", INHERITED),
        ] {
            assert_eq!(judged(subject, "0/raw-0", json!({})), expected, "{subject}");
        }
    }

    #[test]
    fn a_claim_without_a_kind_needs_another_sign() {
        let applied_by = |resource: &ResourceId| {
            let manager = Manager {
                owner: Owner::of(resource),
                namespace: "a",
                tenant: "t",
                origin: "0/raw-0",
            };
            let claim = format!("f:{}", marks::claim_key(resource));
            let fields = json!({"f:metadata": {"f:annotations": {claim: {}}}});
            json!({"managedFields": [{"manager": manager.name(), "operation": "Apply", "fieldsV1": fields}]})
        };
        let other = ResourceId::new("capsule.clastix.io", None, "other");
        for (record, metadata, expected) in [
            ("0/raw-0", applied_by(&resource()), OWN),
            ("0/raw-0", applied_by(&other), DOUBTFUL),
            ("0/raw-0", json!({}), DOUBTFUL),
            ("0/raw-0", owned_by("b"), INHERITED),
            ("Secret s/b", json!({}), OWN),
            ("Secret s/b", applied_by(&other), DOUBTFUL),
            ("Secret s/b", owned_by("c"), DOUBTFUL),
            ("Secret s/b", owned_by("b"), INHERITED),
            ("ExternalSecret s/b", json!({}), INHERITED),
        ] {
            let case = format!("{record} {metadata}");
            assert_eq!(judged("a/b", record, metadata), expected, "{case}");
        }
    }

    #[test]
    fn labels_alone_are_inherited_by_what_a_controller_owns() {
        assert_eq!(judged("", "", owned_by("c")), INHERITED);
        assert_eq!(judged("", "", json!({})), NONE);
    }
}
