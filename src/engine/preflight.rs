//! What must be true of a cluster before we start. Each failure is one line that says what to do.

use std::sync::Arc;

use anyhow::{anyhow, bail};
use serde_json::{Value, json};

use crate::{
    api::{CAPSULE_GROUP, GLOBAL_KIND, TENANT_KIND, VERSION, spec::ServiceAccount},
    client::{Api, ApiError, Call, discovery::Discovery},
    model::{Kind, TypeName},
};

pub struct Kinds {
    pub global: Arc<Kind>,
    pub local: Arc<Kind>,
    pub tenant: Arc<Kind>,
}

pub async fn kinds(
    discovery: &Discovery,
    group: &str,
    server: &http::Uri,
) -> anyhow::Result<Kinds> {
    let find = async |group: &str, kind: &str| {
        let found = discovery
            .find(&TypeName::new(&format!("{group}/{VERSION}"), kind), false)
            .await;
        found.map_err(|error| unreachable(server, &error))
    };
    let flag = if group == CAPSULE_GROUP {
        String::new()
    } else {
        format!(" --api-group {group}")
    };
    let resource = async |kind: &str| {
        let crd = format!("{}s.{group}", kind.to_lowercase());
        match find(group, kind).await? {
            None => bail!(
                "the CRD {crd} is not installed; apply it with `tenant-replicator crds{flag} | kubectl apply --server-side -f -`"
            ),
            // Short names came with the present schema, and reading them needs no right.
            Some(served) if !served.has_short_name => {
                bail!(
                    "the CRD {crd} has the schema of Capsule before 0.13; apply Capsule 0.14's, or ours with `tenant-replicator crds{flag} | kubectl apply --server-side --force-conflicts -f -`"
                )
            }
            Some(served) => Ok(served.kind),
        }
    };
    let (global, local) = (resource(GLOBAL_KIND).await?, resource(TENANT_KIND).await?);
    Ok(Kinds {
        global,
        local,
        tenant: tenant_kind(),
    })
}

/// A cluster need not serve it.
pub fn tenant_kind() -> Arc<Kind> {
    Kind::new(
        &format!("{CAPSULE_GROUP}/{VERSION}"),
        "Tenant",
        "tenants",
        false,
    )
}

/// The kinds of a mutating admission policy and of its binding, if they are served.
pub async fn policy_kinds(
    discovery: &Discovery,
    server: &http::Uri,
) -> anyhow::Result<Option<[Arc<Kind>; 2]>> {
    let find = async |kind| {
        let name = TypeName::new("admissionregistration.k8s.io/v1", kind);
        discovery
            .find_any_version(&name, false)
            .await
            .map_err(|error| unreachable(server, &error))
    };
    let policy = find("MutatingAdmissionPolicy").await?;
    Ok(policy
        .zip(find("MutatingAdmissionPolicyBinding").await?)
        .map(Into::into))
}

fn unreachable(server: &http::Uri, error: &ApiError) -> anyhow::Error {
    match error.code {
        401 => anyhow!(
            "the API server at {server} refuses our credentials; renew them in the kubeconfig"
        ),
        403 => anyhow!("{}", error.failure(false)),
        _ => anyhow!(
            "cannot reach the cluster at {server} ({error}); start it, or pass another --kubeconfig"
        ),
    }
}

/// The controller's own account, if it runs as one.
pub async fn own_account(api: &Api) -> Option<ServiceAccount> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    if let Some((namespace, name)) = variable("NAMESPACE").zip(variable("SERVICE_ACCOUNT")) {
        return Some(ServiceAccount { name, namespace });
    }
    let kind = Kind::new(
        "authentication.k8s.io/v1",
        "SelfSubjectReview",
        "selfsubjectreviews",
        false,
    );
    let review = json!({"apiVersion": kind.name.api_version, "kind": kind.name.kind});
    let review: Value = serde_json::from_str(
        &api.send(Call::create(&kind, "", review.to_string().into()))
            .await
            .ok()?,
    )
    .ok()?;
    let (namespace, name) = review["status"]["userInfo"]["username"]
        .as_str()?
        .strip_prefix("system:serviceaccount:")?
        .split_once(':')?;
    Some(ServiceAccount {
        name: name.into(),
        namespace: namespace.into(),
    })
}
