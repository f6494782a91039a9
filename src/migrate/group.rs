//! The two resource kinds of one API group.

use anyhow::{Context, anyhow};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{
    Api, ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch,
    PatchParams, PostParams, Preconditions,
};
use kube::{Client, ResourceExt};
use serde_json::{Value, json};

use super::resource::{Id, Resource};
use crate::api::{CAPSULE_GROUP, GLOBAL_KIND, TENANT_KIND, VERSION};

const KINDS: [&str; 2] = [GLOBAL_KIND, TENANT_KIND];
/// The controller takes a status written under any other prefix for a rival's.
const FIELD_MANAGER: &str = "tenant-replicator-migrate";

pub struct Group {
    client: Client,
    name: String,
    old_schema: bool,
}

impl Group {
    /// Fails unless both CRDs are installed.
    pub async fn open(client: Client, name: &str) -> anyhow::Result<Self> {
        let mut group = Self {
            client,
            name: name.to_owned(),
            old_schema: false,
        };
        let crds = Api::<CustomResourceDefinition>::all(group.client.clone());
        for kind in KINDS {
            let crd_name = format!("{}.{name}", group.api_resource(kind).plural);
            let crd = crds.get_opt(&crd_name).await.map_err(plain);
            let crd = crd.with_context(|| format!("cannot read the CRD {crd_name}"))?;
            let crd = crd.with_context(|| match name {
                CAPSULE_GROUP => format!("Capsule's CRD {crd_name} is not installed"),
                _ => format!(
                    "the CRD {crd_name} is not installed; \
                     apply the output of `tenant-replicator crds --api-group {name}`"
                ),
            })?;
            group.old_schema |= !can_cordon(&crd);
        }
        Ok(group)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn has_old_schema(&self) -> bool {
        self.old_schema
    }

    pub async fn list(&self) -> anyhow::Result<Vec<Resource>> {
        let mut resources = Vec::new();
        for kind in KINDS {
            let api = Api::all_with(self.client.clone(), &self.api_resource(kind));
            let list = api.list(&ListParams::default()).await.map_err(plain);
            let list = list.with_context(|| format!("cannot list {kind} in {}", self.name))?;
            resources.extend(list.into_iter().map(Resource));
        }
        Ok(resources)
    }

    pub async fn get(&self, id: &Id) -> kube::Result<Option<Resource>> {
        Ok(self.api(id).get_opt(&id.name).await?.map(Resource))
    }

    pub async fn create(&self, resource: Resource, dry_run: bool) -> kube::Result<Resource> {
        let id = resource.id();
        let object = DynamicObject {
            metadata: resource.0.metadata,
            ..DynamicObject::new(&id.name, &self.api_resource(id.kind())).data(resource.0.data)
        };
        let params = PostParams {
            dry_run,
            field_manager: Some(FIELD_MANAGER.to_owned()),
        };
        self.api(&id).create(&params, &object).await.map(Resource)
    }

    /// A merge patch that conflicts unless the resource is still as it was `seen`.
    pub async fn patch(&self, seen: &Resource, patch: Value) -> kube::Result<()> {
        let (id, params, patch) = guarded(seen, patch);
        let api = self.api(&id);
        api.patch(&id.name, &params, &patch).await.map(drop)
    }

    pub async fn patch_status(&self, seen: &Resource, status: Value) -> kube::Result<()> {
        let (id, params, patch) = guarded(seen, json!({"status": status}));
        let api = self.api(&id);
        api.patch_status(&id.name, &params, &patch).await.map(drop)
    }

    /// Does not cascade, since Capsule's replicas may name the resource as their owner.
    pub async fn delete(&self, seen: &Resource) -> kube::Result<()> {
        let id = seen.id();
        let params = DeleteParams::orphan().preconditions(Preconditions {
            resource_version: seen.0.resource_version(),
            uid: seen.0.uid(),
        });
        self.api(&id).delete(&id.name, &params).await.map(drop)
    }

    fn api_resource(&self, kind: &str) -> ApiResource {
        ApiResource::from_gvk(&GroupVersionKind::gvk(&self.name, VERSION, kind))
    }

    fn api(&self, id: &Id) -> Api<DynamicObject> {
        let (client, resource) = (self.client.clone(), self.api_resource(id.kind()));
        match &id.namespace {
            Some(namespace) => Api::namespaced_with(client, namespace, &resource),
            None => Api::all_with(client, &resource),
        }
    }
}

fn guarded(seen: &Resource, mut patch: Value) -> (Id, PatchParams, Patch<Value>) {
    patch["metadata"]["resourceVersion"] = seen.0.resource_version().into();
    let params = PatchParams::apply(FIELD_MANAGER);
    (seen.id(), params, Patch::Merge(patch))
}

fn can_cordon(crd: &CustomResourceDefinition) -> bool {
    let cordoned = || {
        let version = crd.spec.versions.iter().find(|v| v.name == VERSION)?;
        let schema = version.schema.as_ref()?.open_api_v3_schema.as_ref()?;
        let spec = schema.properties.as_ref()?.get("spec")?;
        spec.properties.as_ref()?.get("cordoned")
    };
    cordoned().is_some()
}

/// The server's own words, without kube's dump of the whole reply.
pub fn plain(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow!(status.message),
        other => other.into(),
    }
}
