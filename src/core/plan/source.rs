//! Objects that are copied or read as context, and the queries that find them.

use std::sync::{Arc, OnceLock};

use serde_json::Value;

use super::{copy, prepared::PreparedObject};

use crate::api::status::SourceVersion;
use crate::model::{
    Digest, Failure, Kind, Labels, Name, ResourceId, Selector, TypeName, Version,
    cluster::LAST_APPLIED,
    marks::{self, Claim, Manager},
    observed::Metadata,
};

/// A namespace of another cluster is written `hub:platform`, as no local one can be. So nothing read
/// there is taken for a local source, tenant or replica. Returns that cluster, and the plain name.
pub fn split_cluster(namespace: &str) -> (Option<&str>, &str) {
    let split = namespace.split_once(':');
    split.map_or((None, namespace), |(cluster, name)| (Some(cluster), name))
}

/// A set of objects of one kind.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Selection {
    pub kind: Arc<Kind>,
    /// Empty for all.
    pub namespace: Name,
    pub name: Option<Name>,
    pub selector: Selector,
}

/// The keys of two terms, which no label can have.
const NAMESPACE: &str = " namespace";
const NAME: &str = " name";

impl Selection {
    /// `None` for the controller's own.
    pub fn cluster(&self) -> Option<&str> {
        split_cluster(&self.namespace).0
    }

    /// One of its objects.
    pub fn decode(&self, object: &str) -> serde_json::Result<Source> {
        let source = Source::decode(&self.kind, object)?;
        Ok(match self.cluster() {
            None => source,
            // The marks of another cluster's controller say nothing about our resources.
            Some(_) => Source {
                namespace: self.namespace.clone(),
                is_replica: false,
                is_generated: false,
                claims: Vec::new(),
                ..source
            },
        })
    }

    /// What each of its objects has, for a `Sieve`.
    pub fn terms(&self) -> impl Iterator<Item = (&str, &str)> {
        let namespace = (!self.namespace.is_empty()).then_some((NAMESPACE, &*self.namespace));
        let name = self.name.as_deref().map(|name| (NAME, name));
        namespace
            .into_iter()
            .chain(name)
            .chain(self.selector.required())
    }

    pub fn contains(&self, source: &Source) -> bool {
        (self.namespace.is_empty() || self.namespace == source.namespace)
            && self.name.as_ref().is_none_or(|name| *name == source.name)
            && self.selector.matches(&source.labels)
    }
}

impl std::fmt::Display for Selection {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let kind = &self.kind.name.kind;
        match (&*self.namespace, &self.name) {
            ("", Some(name)) => write!(f, "{kind} {name}"),
            ("", None) => write!(f, "{kind} objects"),
            (namespace, Some(name)) => write!(f, "{kind} {namespace}/{name}"),
            (namespace, None) => write!(f, "{kind} objects in {namespace}"),
        }
    }
}

/// What a reference reads for one target.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Query {
    pub exact: Selection,
    /// Wider where `exact` differs for each namespace, so that one watch serves them all.
    pub watched: Selection,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Lookup<T> {
    Ready(T),
    /// Not read yet. The caller reads it and plans the target again.
    #[default]
    Pending,
    Failed(Failure),
}

impl<T> Lookup<T> {
    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Lookup<U> {
        match self {
            Self::Ready(value) => Lookup::Ready(change(value)),
            Self::Pending => Lookup::Pending,
            Self::Failed(failure) => Lookup::Failed(failure),
        }
    }

    pub fn ready(&self) -> Option<&T> {
        match self {
            Self::Ready(value) => Some(value),
            _ => None,
        }
    }

    pub fn failure(&self) -> Option<&Failure> {
        match self {
            Self::Failed(failure) => Some(failure),
            _ => None,
        }
    }
}

impl<T> From<Result<T, Failure>> for Lookup<T> {
    fn from(result: Result<T, Failure>) -> Self {
        result.map_or_else(Self::Failed, Self::Ready)
    }
}

/// What a plan reads besides Tenants and namespaces. Each call also says that the target depends on it.
pub trait Inputs {
    fn kind(&mut self, name: &TypeName) -> Lookup<Arc<Kind>>;
    fn objects(&mut self, query: &Query) -> Lookup<Sources>;
    /// The plan depends on a namespace other than its target.
    fn consults(&mut self, _namespace: &Name) {}

    /// Asked before each costly piece of a plan, with the bytes that the plan needs just for now.
    /// After the first no, every answer is no, and the plan ends as if an input were pending.
    fn may_go_on(&self, _scratch_bytes: usize) -> bool {
        true
    }
}

/// Sorted by namespace and name.
pub type Sources = Arc<[Arc<Source>]>;

#[derive(Debug)]
pub struct Source {
    pub namespace: Name,
    pub name: Name,
    pub version: Version,
    pub labels: Labels,
    /// Whether we, or Capsule, created it.
    pub is_replica: bool,
    /// Whether a template wrote to it.
    pub is_generated: bool,
    pub claims: Vec<Claim>,
    /// Of all that a copy or a template can read.
    pub digest: Digest,
    /// For a Secret, a number that only its readers know. It is zero for any other kind.
    pub(super) salt: u64,
    kind: Arc<Kind>,
    passed_over: bool,
    /// `None` if it is nested too deeply to be parsed, or only its digest is kept.
    json: Option<Box<str>>,
    prepared: OnceLock<Result<PreparedObject, Failure>>,
}

impl Source {
    pub fn decode(kind: &Arc<Kind>, object: &str) -> serde_json::Result<Self> {
        let metadata = Metadata::of(object)?;
        let value: Option<Value> = serde_json::from_str(object).ok();
        let passed_over = value
            .as_ref()
            .is_some_and(|object| copy::is_passed_over(&kind.group_kind, object));
        let json = value.map(|object| cleaned(kind, object).to_string().into_boxed_str());
        let claims = metadata.own_claims(&kind.group_kind);
        Ok(Self {
            namespace: metadata.namespace.as_ref().into(),
            name: metadata.name.as_ref().into(),
            version: Version::parse(&metadata.resource_version),
            is_replica: metadata.has_mark(marks::CREATED_BY) && !claims.inherited_labels
                || metadata.labels.contains_key(marks::LEGACY),
            is_generated: (metadata.managed_fields.iter())
                .filter_map(|entry| Manager::parse(&entry.manager))
                .any(|manager| marks::is_generated(manager.origin)),
            // A restored replica must keep its random values, and stay out of its own context.
            claims: claims.own.into_iter().chain(claims.doubtful).collect(),
            labels: metadata.labels,
            digest: Digest::of(&[json.as_deref().unwrap_or_default().as_bytes()]),
            salt: match kind.group_kind.is_secret() {
                true => Digest::of(&[metadata.uid.as_bytes()]).number(),
                false => 0,
            },
            kind: kind.clone(),
            passed_over,
            json,
            prepared: OnceLock::new(),
        })
    }

    /// Whether only a reference that names it copies it: a deployer's record, a token, or what a
    /// platform keeps in each namespace.
    pub fn is_passed_over(&self) -> bool {
        self.passed_over
    }

    /// Its entry in a status, with this version as the next. Whoever reads one object gets the same.
    pub fn as_next_version(&self) -> SourceVersion {
        let (cluster, namespace) = split_cluster(&self.namespace);
        // Operators rewrite the metadata of their Secrets, and that is no new version.
        let content = self.payload_digest().unwrap_or(self.digest);
        let version = Digest::of(&[content.bytes(), &self.salt.to_be_bytes()]);
        SourceVersion {
            api_version: self.kind.name.api_version.to_string(),
            kind: self.kind.name.kind.to_string(),
            cluster: cluster.unwrap_or_default().into(),
            namespace: namespace.into(),
            name: self.name.to_string(),
            next: Some(version.to_string()[..12].into()),
            ..SourceVersion::default()
        }
    }

    /// Of all but its metadata. It is not salted, so it must never be shown or stored.
    pub fn payload_digest(&self) -> Option<Digest> {
        self.prepared().ok().map(|prepared| prepared.payload_digest)
    }

    /// For a watch that only says when to read.
    pub fn without_content(self) -> Self {
        Self { json: None, ..self }
    }

    /// The value that it has for a key of `Selection::terms`.
    pub fn term(&self, key: &str) -> Option<&str> {
        match key {
            NAMESPACE => Some(&self.namespace),
            NAME => Some(&self.name),
            label => self.labels.get(label).map(String::as_str),
        }
    }

    /// An estimate of its memory. A copy holds the content a second time, ready to send.
    pub fn bytes(&self) -> usize {
        let labels: usize = self
            .labels
            .iter()
            .map(|(key, value)| 128 + key.len() + value.len())
            .sum();
        1024 + labels + 2 * self.json.as_deref().map_or(0, str::len)
    }

    /// An estimate of the memory of `value`.
    pub(super) fn value_bytes(&self) -> usize {
        self.json.as_deref().map_or(0, super::limits::parsed_bytes)
    }

    pub fn claim_of(&self, resource: &ResourceId) -> Option<&Claim> {
        self.claims.iter().find(|claim| claim.resource == *resource)
    }

    pub fn is_created_by(&self, resource: &ResourceId) -> bool {
        self.claim_of(resource).is_some_and(|claim| claim.created)
    }

    /// The object as templates see it.
    pub fn value(&self) -> Result<Value, Failure> {
        let value = self
            .json
            .as_deref()
            .and_then(|json| serde_json::from_str(json).ok());
        value.ok_or_else(|| super::limits::exceeded(format_args!("{self} is nested too deeply")))
    }

    pub(super) fn prepared(&self) -> Result<&PreparedObject, Failure> {
        let prepare = || {
            let mut object = self.value()?;
            copy::drop_allocated(&self.kind.group_kind, &mut object)?;
            PreparedObject::new(object)
        };
        self.prepared
            .get_or_init(prepare)
            .as_ref()
            .map_err(|failure| failure.within(self))
    }
}

/// The source with this namespace and name.
pub fn find<'s>(sources: &'s Sources, namespace: &Name, name: &Name) -> Option<&'s Source> {
    let at = sources
        .binary_search_by(|source| (&source.namespace, &source.name).cmp(&(namespace, name)));
    at.ok().map(|at| &*sources[at])
}

impl std::fmt::Display for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{} {}/{}",
            self.kind.name.kind, self.namespace, self.name
        )
    }
}

/// What a source's content leaves out of its metadata.
pub(super) const HIDDEN_METADATA: [&str; 5] = [
    "uid",
    "resourceVersion",
    "generation",
    "ownerReferences",
    "managedFields",
];

fn cleaned(kind: &Kind, mut object: Value) -> Value {
    // The items of a list of a built-in kind come without their type.
    object["apiVersion"] = (*kind.name.api_version).into();
    object["kind"] = (*kind.name.kind).into();
    copy::remove(&mut object, "", |key| key == "status");
    copy::remove(&mut object, "/metadata/annotations", |key| {
        key == LAST_APPLIED
    });
    let unannotated = object["metadata"]["annotations"]
        .as_object()
        .is_some_and(|annotations| annotations.is_empty());
    copy::remove(&mut object, "/metadata", |key| {
        HIDDEN_METADATA.contains(&key) || unannotated && key == "annotations"
    });
    object
}
