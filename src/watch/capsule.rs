//! What we watch of Capsule: its Lease, its default accounts and, beside it, its resources.

use std::{sync::Arc, time::Duration};

use serde_json::Value;
use tokio::{sync::watch, time::Instant};

use crate::{
    api::{GLOBAL_KIND, TENANT_KIND, VERSION, spec::ServiceAccount},
    client::Collection,
    model::{Failure, Kind, Reason, ResourceId, observed::Metadata},
    objects::{Account, Context},
    plan::CompiledSpec,
};

const LEASE: &str = "42c733ea.clastix.capsule.io";
/// Capsule's is 15 s. One that is never renewed must not stop us for good.
const LONGEST_LEASE: Duration = Duration::from_secs(120);

pub fn leases() -> Collection {
    Collection {
        name: Some(LEASE.into()),
        ..Collection::all(Kind::new("coordination.k8s.io/v1", "Lease", "leases", true))
    }
}

pub fn configuration(name: &str) -> Collection {
    let kind = Kind::new(
        "capsule.clastix.io/v1beta2",
        "CapsuleConfiguration",
        "capsuleconfigurations",
        false,
    );
    Collection {
        name: Some(name.into()),
        ..Collection::all(kind)
    }
}

/// The metadata of the resources in `group`, the global ones first.
pub fn resources_in(group: &str) -> [Collection; 2] {
    [GLOBAL_KIND, TENANT_KIND].map(|kind| {
        let (api_version, plural) = (
            format!("{group}/{VERSION}"),
            format!("{}s", kind.to_lowercase()),
        );
        Collection {
            metadata_only: true,
            ..Collection::all(Kind::new(&api_version, kind, &plural, kind == TENANT_KIND))
        }
    })
}

pub fn resource_id(group: &str, object: &str) -> serde_json::Result<ResourceId> {
    let metadata = Metadata::of(object)?;
    let namespace = Some(&*metadata.namespace).filter(|namespace| !namespace.is_empty());
    Ok(ResourceId::new(group, namespace, &metadata.name))
}

/// For how much longer the holder of a Lease may be at work. A renewal that we saw happen
/// counts from now; only at first sight is the holder's clock trusted.
pub fn lease_remaining(old: Option<&Value>, new: &Value) -> Duration {
    let spec = &new["spec"];
    if spec["holderIdentity"].as_str().is_none_or(str::is_empty) {
        return Duration::ZERO;
    }
    let duration = Duration::from_secs(spec["leaseDurationSeconds"].as_u64().unwrap_or(15));
    let duration = duration.min(LONGEST_LEASE);
    if old.is_some_and(|old| old["spec"]["renewTime"] != spec["renewTime"]) {
        return duration;
    }
    let renewed = spec["renewTime"]
        .as_str()
        .and_then(|time| time.parse::<jiff::Timestamp>().ok());
    let age = renewed.map(|renewed| {
        jiff::Timestamp::now()
            .duration_since(renewed)
            .try_into()
            .unwrap_or_default()
    });
    age.map_or(Duration::ZERO, |age| duration.saturating_sub(age))
}

/// Calls `lapse` each time that the latest deadline passes.
pub async fn on_lapse(mut deadline: watch::Receiver<Instant>, lapse: impl Fn()) {
    while deadline.changed().await.is_ok() {
        loop {
            let until = *deadline.borrow_and_update();
            match tokio::time::timeout_at(until, deadline.changed()).await {
                Ok(Ok(())) => {}
                Ok(Err(_)) => return,
                Err(_) => break lapse(),
            }
        }
    }
}

/// Whom a resource impersonates when its spec names nobody.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DefaultAccounts {
    /// `None` means the controller itself.
    pub global: Result<Option<ServiceAccount>, Failure>,
    pub tenant: String,
}

impl DefaultAccounts {
    /// These defaults, overridden by what a `CapsuleConfiguration` sets.
    pub fn under(&self, configuration: Option<&Value>) -> Self {
        let field = |name: &str| {
            configuration
                .and_then(|object| object["spec"]["impersonation"][name].as_str())
                .filter(|text| !text.is_empty())
        };
        let global = match (
            field("globalDefaultServiceAccount"),
            field("globalDefaultServiceAccountNamespace"),
        ) {
            (Some(name), Some(namespace)) => Ok(Some(ServiceAccount {
                name: name.into(),
                namespace: namespace.into(),
            })),
            (None, None) => self.global.clone(),
            _ => Err(Failure::new(
                Reason::InvalidSpec,
                "failed to load serviceaccount client: the CapsuleConfiguration must set both globalDefaultServiceAccount and globalDefaultServiceAccountNamespace, or neither",
            )),
        };
        Self {
            global,
            tenant: field("tenantDefaultServiceAccount")
                .unwrap_or(&self.tenant)
                .to_owned(),
        }
    }

    /// A limited install may act only as the accounts of its namespaces. A deletion then goes ahead
    /// as the controller, or it would hang.
    pub fn account_for<S>(&self, cx: &Context<S>, spec: &CompiledSpec) -> Result<Account, Failure> {
        let Some(account) = self.account_of(&spec.id, spec.service_account.as_ref())? else {
            return Ok(None);
        };
        let what = format_args!("the resource's ServiceAccount {}", account.name);
        match cx.cluster.listed.check(&account.namespace, what) {
            Ok(()) => Ok(Some(account)),
            Err(_) if cx.resource.deleting => Ok(None),
            Err(unlisted) => Err(unlisted),
        }
    }

    /// A `TenantResource` always impersonates, and only an account of its own namespace.
    pub fn account_of(
        &self,
        resource: &ResourceId,
        named: Option<&ServiceAccount>,
    ) -> Result<Option<Arc<ServiceAccount>>, Failure> {
        let account = match (resource.namespace(), named) {
            (Some(namespace), _) => Some(ServiceAccount {
                name: named.map_or(&self.tenant, |named| &named.name).clone(),
                namespace: namespace.into(),
            }),
            (None, Some(named)) => Some(named.clone()),
            (None, None) => self.global.clone()?,
        };
        Ok(account.map(Arc::new))
    }
}
