//! Names of kinds, objects and resources.

use std::{fmt, sync::Arc};

use crate::api::{GLOBAL_KIND, TENANT_KIND, VERSION};

/// Half the size of an `Arc<str>`, which counts since each replica has about twenty.
pub type Name = arcstr::ArcStr;

/// A kind as a manifest spells it, not yet looked up.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TypeName {
    pub api_version: Name,
    pub kind: Name,
}

impl TypeName {
    pub fn new(api_version: &str, kind: &str) -> Self {
        Self {
            api_version: api_version.into(),
            kind: kind.into(),
        }
    }

    /// Reads what `Display` prints.
    pub fn parse(text: &str) -> Option<Self> {
        text.trim()
            .rsplit_once('/')
            .map(|(api_version, kind)| Self::new(api_version, kind))
    }

    pub fn group(&self) -> &str {
        self.api_version
            .rsplit_once('/')
            .map_or("", |(group, _)| group)
    }

    pub fn version(&self) -> &str {
        self.api_version
            .rsplit_once('/')
            .map_or(&self.api_version, |(_, version)| version)
    }

    pub fn group_kind(&self) -> GroupKind {
        GroupKind {
            group: self.group().into(),
            kind: self.kind.clone(),
        }
    }
}

impl fmt::Display for TypeName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.api_version, self.kind)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct GroupKind {
    pub group: Name,
    pub kind: Name,
}

impl GroupKind {
    pub fn is(&self, group: &str, kind: &str) -> bool {
        *self.group == *group && *self.kind == *kind
    }

    /// Whether deleting an object of this kind takes along data that no manifest has.
    pub fn is_irreplaceable(&self) -> bool {
        let core = ["PersistentVolumeClaim", "PersistentVolume", "Namespace"];
        core.iter().any(|kind| self.is("", kind))
            || self.is("apiextensions.k8s.io", "CustomResourceDefinition")
    }

    /// Kubernetes' own groups have no dot, or end in `.k8s.io`.
    pub fn is_custom(&self) -> bool {
        self.group.contains('.') && !self.group.ends_with(".k8s.io")
    }

    pub fn is_secret(&self) -> bool {
        self.is("", "Secret")
    }
}

/// A kind that the server serves.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Kind {
    pub name: TypeName,
    pub group_kind: Arc<GroupKind>,
    pub plural: Name,
    pub namespaced: bool,
}

impl Kind {
    pub fn new(api_version: &str, kind: &str, plural: &str, namespaced: bool) -> Arc<Self> {
        let name = TypeName::new(api_version, kind);
        Arc::new(Self {
            group_kind: Arc::new(name.group_kind()),
            name,
            plural: plural.into(),
            namespaced,
        })
    }

    pub fn of_resource(id: &ResourceId) -> Arc<Self> {
        let plural = format!("{}s", id.kind().to_lowercase());
        Self::new(
            &format!("{}/{VERSION}", id.group()),
            id.kind(),
            &plural,
            !id.is_global(),
        )
    }

    pub fn secret() -> Arc<Self> {
        Self::new("v1", "Secret", "secrets", true)
    }

    pub fn namespace() -> Arc<Self> {
        Self::new("v1", "Namespace", "namespaces", false)
    }
}

/// It has no API version, so changing that recreates nothing. Keys sort by namespace first.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ObjectKey {
    /// Empty for a cluster-scoped object.
    pub namespace: Name,
    pub group_kind: Arc<GroupKind>,
    pub name: Name,
}

impl ObjectKey {
    /// Sorts before every key in `namespace`.
    pub fn first_in(namespace: &Name) -> Self {
        let group_kind = Arc::new(GroupKind {
            group: Name::default(),
            kind: Name::default(),
        });
        Self {
            namespace: namespace.clone(),
            group_kind,
            name: Name::default(),
        }
    }

    /// Kubernetes creates this one in every namespace, so it is never ours to delete.
    pub fn secret(namespace: &Name, name: &Name) -> Self {
        Self {
            namespace: namespace.clone(),
            group_kind: Kind::secret().group_kind.clone(),
            name: name.clone(),
        }
    }

    pub fn is_default_account(&self) -> bool {
        self.group_kind.is("", "ServiceAccount") && &*self.name == "default"
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.namespace {
            "" => write!(f, "{} {}", self.group_kind.kind, self.name),
            namespace => write!(f, "{} {namespace}/{}", self.group_kind.kind, self.name),
        }
    }
}

/// `<group>/<Kind>/[<namespace>/]<name>`, as claims spell it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ResourceId(Name);

impl ResourceId {
    pub fn new(group: &str, namespace: Option<&str>, name: &str) -> Self {
        Self(match namespace {
            Some(namespace) => format!("{group}/{TENANT_KIND}/{namespace}/{name}").into(),
            None => format!("{group}/{GLOBAL_KIND}/{name}").into(),
        })
    }

    pub fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split('/').skip(1);
        matches!(
            (parts.next()?, parts.count()),
            (GLOBAL_KIND, 1) | (TENANT_KIND, 2)
        )
        .then(|| Self(text.into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn group(&self) -> &str {
        self.0.split('/').next().unwrap_or_default()
    }

    pub fn kind(&self) -> &str {
        self.0.split('/').nth(1).unwrap_or_default()
    }

    pub fn namespace(&self) -> Option<&str> {
        self.0.split('/').nth(2).filter(|_| !self.is_global())
    }

    pub fn name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }

    /// The command line that does `verb` to this resource.
    pub fn command(&self, verb: &str) -> String {
        let namespace = self
            .namespace()
            .map_or_else(String::new, |namespace| format!("{namespace}/"));
        let group = match self.group() {
            crate::api::CAPSULE_GROUP => String::new(),
            group => format!(" --api-group {group}"),
        };
        format!("tenant-replicator {verb} {namespace}{}{group}", self.name())
    }

    pub fn is_global(&self) -> bool {
        // Asked for each rival of each object, so it does not split the whole name.
        let kind = self
            .0
            .bytes()
            .position(|byte| byte == b'/')
            .map_or("", |at| &self.0[at + 1..]);
        kind.starts_with(GLOBAL_KIND)
    }

    /// The resource of the same kind, and namespace, that is called `name`.
    pub fn sibling(&self, name: &str) -> Self {
        Self::new(self.group(), self.namespace(), name)
    }
}

impl fmt::Display for ResourceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace() {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.kind(), self.name()),
            None => write!(f, "{} {}", self.kind(), self.name()),
        }
    }
}

/// Whether `name` stays one element of a request's path.
pub fn is_path_segment(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && name.len() <= 253 && !name.contains(['/', '%'])
}

/// As the name of a namespace is.
pub fn is_dns_label(name: &str) -> bool {
    let is_allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
    (1..=63).contains(&name.len()) && name.bytes().all(is_allowed) && name.trim_matches('-') == name
}
