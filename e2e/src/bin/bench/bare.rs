//! The baseline: only the writes, sent as cheaply as the server allows.

use e2e::prelude::*;
use futures::{StreamExt, stream};

use crate::fleet::{Fleet, namespace_name, secret_name};

pub struct BareLoop {
    pub api: Client,
    pub in_flight: usize,
}

impl BareLoop {
    /// It has the controller's rights, and so passes through RBAC and flow control as well.
    pub fn new(plane: &ControlPlane, in_flight: usize) -> Self {
        let metadata_only = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
        let api = plane.admin.with_token(&plane.unaudited_token);
        Self {
            api: api.with_header("Accept", metadata_only),
            in_flight,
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
            self.api
                .apply(&fleet.secret(&namespace, index % fleet.secrets, revision))
                .await;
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
