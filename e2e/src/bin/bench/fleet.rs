//! The tenants, namespaces and sources that every contender works on.

use e2e::kubernetes_replicator::annotated;
use e2e::prelude::*;

/// Goes up with each rotation. It is written with the data, so a watch of metadata can follow it.
pub const REVISION: &str = "bench.example.com/revision";
pub const SOURCES: &str = "sources";
pub const PASSWORD: &str = "bench";
pub const NAMESPACES_PER_TENANT: usize = 5;

#[derive(Clone, Copy)]
pub struct Fleet {
    pub namespaces: usize,
    /// Secrets in each namespace.
    pub secrets: usize,
    /// Bytes in each Secret.
    pub payload: usize,
    /// Makes them pull secrets, for the registry on this port of loopback.
    pub registry: Option<u16>,
}

impl Fleet {
    /// One Secret, of the size of a registry login, in each namespace.
    pub fn of(namespaces: usize) -> Self {
        Self {
            namespaces,
            secrets: 1,
            payload: 200,
            registry: None,
        }
    }

    pub fn replicas(self) -> usize {
        self.namespaces * self.secrets
    }

    pub async fn create_namespaces(self, api: &Client) {
        api.create(&namespace(SOURCES)).await;
        let tenants = (0..self.namespaces.div_ceil(NAMESPACES_PER_TENANT)).map(|index| {
            let name = tenant_name(index);
            labelled(tenant(&name), json!({"team": "fleet", "tenant": name}))
        });
        api.create_all(tenants).await;
        let mut tenants = api.list(&TENANT.all()).await;
        tenants.sort_by_cached_key(key_of);
        let namespaces = (0..self.namespaces).map(|index| {
            tenant_namespace(
                &namespace_name(index),
                &tenants[index / NAMESPACES_PER_TENANT],
            )
        });
        api.create_all(namespaces).await;
    }

    /// The Secret with this index, as a source or as a replica.
    pub fn secret(self, namespace: &str, index: usize, revision: u64) -> Value {
        let key = format!("{namespace}/{}", secret_name(index));
        let mut secret = secret(&key, &[("token", &self.token(revision))]);
        if let Some(port) = self.registry {
            secret = merged(
                secret,
                pull_secret(&key, &login(&format!("127.0.0.1:{port}"), PASSWORD)),
            );
        }
        // Without its webhooks, Capsule fails its first pass on a copy that has no label at all.
        let secret = labelled(secret, json!({"registry": "main"}));
        merged(
            secret,
            json!({"metadata": {"annotations": {REVISION: revision.to_string()}}}),
        )
    }

    pub fn token(self, revision: u64) -> String {
        format!("{revision:08}").repeat(self.payload.div_ceil(8))
    }

    pub async fn write_sources(self, api: &Client, revision: u64) {
        for index in 0..self.secrets {
            let source = self.secret(SOURCES, index, revision);
            api.apply(&labelled(source, json!({"replicate": "fleet"})))
                .await;
        }
    }

    /// Writes the sources for kubernetes-replicator, which copies labels but no annotations.
    pub async fn push_sources(self, api: &Client, revision: u64) {
        for index in 0..self.secrets {
            let source = self.secret(SOURCES, index, revision);
            let source = labelled(source, json!({REVISION: revision.to_string()}));
            api.apply(&annotated(source, &[("replicate-to", "fleet-.*")]))
                .await;
        }
    }

    pub async fn delete_sources(self, api: &Client) {
        for index in 0..self.secrets {
            api.delete(SECRET, &format!("{SOURCES}/{}", secret_name(index)))
                .await;
        }
    }
}

pub fn resource() -> Value {
    global_resource(
        "fleet",
        json!([copies_of(SECRET, SOURCES, json!({"replicate": "fleet"}))]),
    )
}

/// As `resource`, for the same namespaces by their names.
pub fn plain_resource() -> Value {
    with_spec(
        resource(),
        json!({"tenantSelector": null, "namespaces": {"names": ["fleet-*"]}}),
    )
}

/// Padded, so that names sort by index.
pub fn tenant_name(index: usize) -> String {
    format!("tenant-{index:06}")
}

pub fn namespace_name(index: usize) -> String {
    format!("fleet-{index}")
}

pub fn is_fleet_namespace(name: &str) -> bool {
    name.starts_with("fleet-")
}

pub fn secret_name(index: usize) -> String {
    format!("regcred-{index}")
}

/// Secrets that are neither source nor replica, spread over the fleet's namespaces.
pub async fn create_unrelated(api: &Client, fleet: Fleet, count: usize) {
    let token = fleet.token(0);
    let secrets = (0..count).map(|index| {
        let namespace = namespace_name(index % fleet.namespaces);
        secret(
            &format!("{namespace}/unrelated-{index}"),
            &[("token", &token)],
        )
    });
    api.create_all(secrets).await;
}
