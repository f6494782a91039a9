//! The baseline: only the writes, sent as cheaply as the server allows.

use e2e::prelude::*;
use futures::{StreamExt, stream};

use crate::fleet::{Fleet, NAMESPACES_PER_TENANT, namespace_name, secret_name, tenant_name};

pub struct BareLoop {
    pub api: Client,
    pub in_flight: usize,
    /// Writes labels, annotations and field managers like the controller's, to show what those cost.
    pub marks: bool,
}

impl BareLoop {
    /// It has the controller's rights, and so passes through RBAC and flow control as well.
    pub fn new(plane: &ControlPlane, in_flight: usize) -> Self {
        Self::with_token(plane, &plane.unaudited_token, in_flight)
    }

    pub fn with_token(plane: &ControlPlane, token: &str, in_flight: usize) -> Self {
        let metadata_only = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
        let api = plane.admin.with_token(token);
        Self {
            api: api.with_header("Accept", metadata_only),
            in_flight,
            marks: false,
        }
    }

    pub async fn each(&self, count: usize, work: impl AsyncFn(usize)) {
        let indices = stream::iter(0..count);
        indices
            .for_each_concurrent(self.in_flight, |index| work(index))
            .await;
    }

    pub async fn apply(&self, fleet: Fleet, revision: u64) {
        self.each(fleet.replicas(), async |index| {
            let namespace = namespace_name(index / fleet.secrets);
            let secret = fleet.secret(&namespace, index % fleet.secrets, revision);
            if !self.marks {
                return drop(self.api.apply(&secret).await);
            }
            let (key, tenant) = (key_of(&secret), tenant_name(index / fleet.secrets / NAMESPACES_PER_TENANT));
            let annotations = json!({
                format!("claim.tenant-replicator.dev/{:016x}", 0): format!("created capsule.clastix.io/GlobalTenantResource/marks Secret {key}"),
                format!("item.tenant-replicator.dev/{index:016x}"): format!("{revision:032x} Secret sources/regcred-0"),
            });
            let labels = json!({CREATED_BY: "replications", MANAGED_BY: "replications"});
            let marked = merged(secret, json!({"metadata": {"labels": labels, "annotations": annotations}}));
            self.api.with_manager(&format!("0000000000000/{namespace}/{tenant}/replica")).apply(&marked).await;
        })
        .await;
    }

    pub async fn delete(&self, fleet: Fleet) {
        self.each(fleet.replicas(), async |index| {
            let (namespace, name) = (index / fleet.secrets, index % fleet.secrets);
            let key = format!("{}/{}", namespace_name(namespace), secret_name(name));
            self.api.delete(SECRET, &key).await;
        })
        .await;
    }
}
