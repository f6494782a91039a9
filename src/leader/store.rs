//! Reads and writes of the one Lease that an election is about.

use k8s_openapi::api::coordination::v1::Lease;
use kube::{
    ResourceExt,
    api::{Api, PostParams},
};

use super::Leader;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum StoreError {
    #[error("the Lease changed after it was read")]
    Outdated,
    #[error(
        "not allowed to {verb} the Lease {namespace}/{name}: grant get, create and update on \
         leases.coordination.k8s.io in the namespace {namespace}"
    )]
    Refused {
        verb: &'static str,
        namespace: String,
        name: String,
    },
    #[error("{0}")]
    Failed(String),
}

pub(super) trait LeaseStore: Send + Sync + 'static {
    fn read(&self) -> impl Future<Output = Result<Option<Lease>, StoreError>> + Send;

    /// Replaces the version that `lease` names, or creates the Lease if it names none.
    fn write(&self, lease: Lease) -> impl Future<Output = Result<Lease, StoreError>> + Send;
}

pub(super) struct ApiStore {
    api: Api<Lease>,
    namespace: String,
    name: String,
    leader: Leader,
}

impl ApiStore {
    pub fn new(client: kube::Client, namespace: &str, name: &str, leader: Leader) -> Self {
        Self {
            leader,
            api: Api::namespaced(client, namespace),
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    fn explain(&self, verb: &'static str, error: kube::Error) -> StoreError {
        let Self {
            namespace, name, ..
        } = self;
        let cause = match error {
            kube::Error::Api(status) => match status.code {
                409 => return StoreError::Outdated,
                404 if verb == "update" => return StoreError::Outdated,
                // Admission and a terminating namespace answer 403 too, and no right cures those.
                403 if status.message.contains(&format!("cannot {verb} resource")) => {
                    return StoreError::Refused {
                        verb,
                        namespace: namespace.clone(),
                        name: name.clone(),
                    };
                }
                _ => status.message,
            },
            other => other.to_string(),
        };
        StoreError::Failed(format!(
            "cannot {verb} the Lease {namespace}/{name}: {cause}"
        ))
    }
}

impl LeaseStore for ApiStore {
    async fn read(&self) -> Result<Option<Lease>, StoreError> {
        let found = self.api.get_opt(&self.name).await;
        found.map_err(|error| self.explain("get", error))
    }

    async fn write(&self, mut lease: Lease) -> Result<Lease, StoreError> {
        lease.metadata.name = Some(self.name.clone());
        self.leader.annotate(lease.annotations_mut());
        let params = PostParams {
            field_manager: Some("tenant-replicator".into()),
            ..PostParams::default()
        };
        if lease.metadata.resource_version.is_some() {
            let replaced = self.api.replace(&self.name, &params, &lease).await;
            replaced.map_err(|error| self.explain("update", error))
        } else {
            let created = self.api.create(&params, &lease).await;
            created.map_err(|error| self.explain("create", error))
        }
    }
}
