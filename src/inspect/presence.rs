//! Whether a controller is running. Only its Lease can tell, since an idle one writes nothing else.

use serde_json::Value;

use super::{connection::Connection, world::World};
use crate::{
    client::Collection,
    leader::{Leader, lease_name},
    model::cluster::Cluster,
    stored::Resource,
    watch::capsule::{lease_remaining, leases},
};

impl Connection {
    /// What to tell the user, unless a controller is known to run. A controller needs no Lease, so
    /// the lack of one is told only if work is `outstanding`.
    pub async fn missing_controller(
        &self,
        group: &str,
        cluster: &Cluster,
        outstanding: bool,
    ) -> Option<String> {
        let name = lease_name(group);
        let Ok(found) = self.own_leases(group, cluster).await else {
            return outstanding.then(|| {
                "you may not list Leases, so it is not known whether a controller is running".into()
            });
        };
        if found
            .iter()
            .any(|lease| !lease_remaining(None, lease).is_zero())
        {
            return None;
        }
        match found.iter().max_by_key(|lease| lease["spec"]["renewTime"].as_str()) {
            Some(lease) => Some(format!("no controller is running: nobody renews the Lease {}/{name}", namespace(lease))),
            None => outstanding.then(|| format!("no controller is running, unless it runs without --leader-elect: there is no Lease {name}")),
        }
    }

    async fn own_leases(&self, group: &str, cluster: &Cluster) -> anyhow::Result<Vec<Value>> {
        let own = Collection {
            name: Some(lease_name(group).into()),
            ..leases()
        };
        let mut found = self.list(&own, |lease| serde_json::from_str(lease)).await?;
        // A tenant's owner may make a Lease of any name.
        found.retain(|lease| cluster.tenant_of(namespace(lease)).is_none());
        Ok(found)
    }

    /// The running controller, as its Lease tells of it.
    pub(super) async fn leader(&self, group: &str, cluster: &Cluster) -> Option<Leader> {
        let mut found = self.own_leases(group, cluster).await.ok()?;
        found.retain(|lease| !lease_remaining(None, lease).is_zero());
        found.first().filter(|_| found.len() == 1).map(Leader::of)
    }
}

fn namespace(lease: &Value) -> &str {
    lease["metadata"]["namespace"].as_str().unwrap_or_default()
}

impl World<'_> {
    /// `pending` is whether any replica waits for a controller.
    pub async fn missing_controller(&self, pending: bool) -> Option<String> {
        let is_unseen = |resource: &Resource| {
            resource.summary().observed_generation != Some(resource.generation)
        };
        let outstanding = pending
            || self.resources.is_empty()
            || self.resources.values().any(|resource| is_unseen(resource));
        self.connection?
            .missing_controller(&self.settings.api_group, &self.cluster, outstanding)
            .await
    }
}
