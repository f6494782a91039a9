//! The objects and namespaces that an import reads. It keeps their metadata, and never their data.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::Arc,
};

use anyhow::{Context, anyhow};
use futures::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde_json::Value;

use super::remarks::Remarks;
use crate::{
    client::{Call, Collection},
    inspect::{Connection, unreadable},
    manifests::{Manifest, brief},
    model::{
        Kind, Labels, TypeName,
        cluster::LAST_APPLIED,
        marks,
        observed::Metadata,
        replicators::{AUTO_REFLECTS, Tool},
    },
};

const RBAC: &str = "rbac.authorization.k8s.io/v1";
/// The kinds that kubernetes-replicator copies. Reflector copies the first two.
const KINDS: [(&str, &str, &str); 5] = [
    ("v1", "Secret", "secrets"),
    ("v1", "ConfigMap", "configmaps"),
    ("v1", "ServiceAccount", "serviceaccounts"),
    (RBAC, "Role", "roles"),
    (RBAC, "RoleBinding", "rolebindings"),
];

/// Kinds whose controller writes a Secret: the group and kind, where the Secret's name is if it is
/// not the object's own, and where its labels and annotations are.
const SECRET_MAKERS: [(&str, &str, &str, &str); 3] = [
    (
        "cert-manager.io",
        "Certificate",
        "/spec/secretName",
        "/spec/secretTemplate",
    ),
    (
        "external-secrets.io",
        "ExternalSecret",
        "/spec/target/name",
        "/spec/target/template/metadata",
    ),
    (
        "bitnami.com",
        "SealedSecret",
        "/metadata/name",
        "/spec/template/metadata",
    ),
];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub kind: TypeName,
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn within(&self, namespace: &str) -> Self {
        Self {
            namespace: namespace.into(),
            ..self.clone()
        }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (namespace, name) = (self.namespace.escape_debug(), self.name.escape_debug());
        write!(f, "{} {namespace}/{name}", self.kind.kind)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Object {
    #[serde(deserialize_with = "nullable")]
    pub labels: Labels,
    #[serde(deserialize_with = "nullable")]
    pub annotations: Labels,
    /// Of a Secret, where it is known.
    #[serde(skip)]
    pub secret_type: Option<String>,
}

fn nullable<'de, D: serde::Deserializer<'de>>(map: D) -> Result<Labels, D::Error> {
    Option::deserialize(map).map(Option::unwrap_or_default)
}

impl Object {
    /// One of a tool's annotations, by the name after its prefix.
    pub fn setting(&self, tool: Tool, name: &str) -> Option<&str> {
        self.annotation(&format!("{}{name}", tool.prefix()))
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }

    /// The names of all of a tool's annotations.
    pub fn settings(&self, tool: Tool) -> impl Iterator<Item = &str> {
        let keys = self.annotations.keys();
        keys.filter_map(move |key| key.strip_prefix(tool.prefix()))
    }

    pub fn is_annotated(&self) -> bool {
        Tool::ALL
            .iter()
            .any(|tool| self.settings(*tool).next().is_some())
    }

    pub fn is_filled_by(&self, tool: Tool) -> bool {
        self.annotation(tool.version())
            .is_some_and(|version| !version.trim().is_empty())
    }

    /// Whether a tool created it, as opposed to filling what someone else created.
    pub fn is_pushed_by(&self, tool: Tool) -> bool {
        match tool {
            Tool::Reflector => self
                .annotation(AUTO_REFLECTS)
                .is_some_and(|value| value.eq_ignore_ascii_case("true")),
            Tool::Replicator => {
                self.is_filled_by(tool) && self.annotation(tool.pointer()).is_none()
            }
        }
    }

    pub fn is_replica(&self) -> bool {
        self.labels.contains_key(marks::CREATED_BY)
    }
}

#[derive(Default)]
pub struct Inventory {
    pub objects: BTreeMap<Key, Object>,
    /// With their labels. Files may have only some, or none.
    pub namespaces: BTreeMap<String, Labels>,
    /// Whether it is a cluster's, and so shows what the tools have done.
    pub is_live: bool,
}

impl Inventory {
    pub async fn of_cluster(
        connection: &Connection,
        remarks: &mut Remarks,
    ) -> anyhow::Result<Self> {
        let mut inventory = Self {
            is_live: true,
            ..Self::default()
        };
        let namespaces = list(connection, Kind::namespace()).await?.into_iter();
        inventory.namespaces = namespaces
            .map(|(key, object)| (key.name, object.labels))
            .collect();
        for (api_version, kind, plural) in KINDS {
            match list(connection, Kind::new(api_version, kind, plural, true)).await {
                Ok(objects) => inventory.objects.extend(objects),
                Err(error) => match unreadable(&error) {
                    Some(refusal) => remarks.gap(format_args!("{kind} objects"), refusal),
                    None => return Err(error),
                },
            }
        }
        inventory.read_secret_types(connection).await?;
        Ok(inventory)
    }

    /// Metadata lacks the type, so the Secrets whose type matters are read one by one.
    async fn read_secret_types(&mut self, connection: &Connection) -> anyhow::Result<()> {
        let kind = Kind::new("v1", "Secret", "secrets", true);
        let relevant = self.objects.iter_mut().filter(|(key, object)| {
            key.kind == kind.name
                && object.is_annotated()
                && !Tool::ALL.iter().any(|tool| object.is_pushed_by(*tool))
        });
        let reads = stream::iter(relevant).map(async |(key, object)| {
            let call = Call::get(&kind, &key.namespace, &key.name);
            let found = connection.api.find(call).await;
            let found =
                found.map_err(|error| anyhow!("cannot read {key}: {}", error.failure(true)));
            let secret: Option<Value> = found?.and_then(|text| serde_json::from_str(&text).ok());
            object.secret_type = secret.as_ref().map(secret_type);
            anyhow::Ok(())
        });
        reads.buffer_unordered(16).try_collect().await
    }

    /// `namespace` is for the objects that name none.
    pub fn of_files(
        manifests: Vec<Manifest>,
        namespace: Option<&str>,
        remarks: &mut Remarks,
    ) -> anyhow::Result<Self> {
        let mut inventory = Self::default();
        for manifest in manifests {
            let (metadata, place) = (&manifest.object["metadata"], &manifest.place);
            if manifest.type_name == Kind::namespace().name {
                let name = metadata["name"].as_str().unwrap_or_default();
                let mut labels = Object::deserialize(metadata)?.labels;
                labels.insert("kubernetes.io/metadata.name".into(), name.into());
                inventory.namespaces.insert(name.into(), labels);
                continue;
            }
            let Some((kind, name, object)) = described(&manifest).with_context(|| place.clone())?
            else {
                let text = manifest.object.to_string();
                if let Some(tool) = Tool::ALL.iter().find(|tool| text.contains(tool.prefix())) {
                    let kind = &manifest.type_name.kind;
                    let what = format!(
                        "a {kind} has annotations of {tool}; import what it leads to from the cluster"
                    );
                    remarks.gap(place, what);
                }
                continue;
            };
            let own = metadata["namespace"].as_str().filter(|own| !own.is_empty());
            let Some(namespace) = own.or(namespace) else {
                anyhow::ensure!(
                    !object.is_annotated(),
                    "{place}: {} {} has no namespace; give one with -n",
                    kind.kind,
                    brief(name)
                );
                continue;
            };
            let key = Key {
                kind,
                namespace: namespace.into(),
                name,
            };
            inventory.objects.insert(key, object);
        }
        Ok(inventory)
    }

    /// The namespaces that are known to exist.
    pub fn namespace_names(&self) -> BTreeSet<&str> {
        let of_objects = self.objects.keys().map(|key| &key.namespace);
        let all = self.namespaces.keys().chain(of_objects);
        all.map(String::as_str).collect()
    }
}

async fn list(connection: &Connection, kind: Arc<Kind>) -> anyhow::Result<Vec<(Key, Object)>> {
    let collection = Collection {
        metadata_only: true,
        ..Collection::all(kind.clone())
    };
    let decode = |text: &str| {
        let mut metadata = Metadata::of(text)?;
        // It holds the data of a Secret.
        metadata.annotations.remove(LAST_APPLIED);
        let key = Key {
            kind: kind.name.clone(),
            namespace: metadata.namespace.into(),
            name: metadata.name.into(),
        };
        let object = Object {
            labels: metadata.labels,
            annotations: metadata.annotations,
            secret_type: None,
        };
        Ok((key, object))
    };
    connection.list(&collection, decode).await
}

fn secret_type(secret: &Value) -> String {
    secret["type"].as_str().unwrap_or("Opaque").into()
}

/// The kind, name and metadata of the object that a manifest is, or has a controller write.
fn described(manifest: &Manifest) -> anyhow::Result<Option<(TypeName, String, Object)>> {
    let Manifest {
        type_name, object, ..
    } = manifest;
    let is_copied = KINDS
        .iter()
        .any(|(api_version, kind, _)| *type_name == TypeName::new(api_version, kind));
    let maker = SECRET_MAKERS
        .iter()
        .find(|(group, kind, ..)| (type_name.group(), &*type_name.kind) == (*group, *kind));
    let (kind, name, metadata) = match maker {
        _ if is_copied => (type_name.clone(), "/metadata/name", "/metadata"),
        Some((_, _, name, metadata)) => (TypeName::new("v1", "Secret"), *name, *metadata),
        None => return Ok(None),
    };
    let Some(metadata) = object.pointer(metadata).filter(|found| !found.is_null()) else {
        return Ok(None);
    };
    let name = object.pointer(name).unwrap_or(&object["metadata"]["name"]);
    let name = name.as_str().context("the object has no name")?;
    // The parser's own message would quote the value.
    let mut described = Object::deserialize(metadata).map_err(|_| {
        anyhow!("labels and annotations must be strings; put quotes around true and numbers")
    })?;
    described.annotations.remove(LAST_APPLIED);
    described.secret_type = (&*type_name.kind == "Secret").then(|| secret_type(object));
    Ok(Some((kind, name.into(), described)))
}
