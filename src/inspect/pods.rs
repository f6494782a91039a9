//! Pods that were admitted before their pull secrets were attached. They never recover by themselves.

use k8s_openapi::api::core::v1::Pod;

use super::{
    connection::{Connection, unreadable},
    groups::{Group, Place, Verb, Verdict},
    outcome::Assessment,
};
use crate::{
    api::status::{BY_ADMISSION, PULL_SECRETS_ATTACHED},
    attach::{Account, account_kind},
    client::Collection,
    model::{Kind, Name, ResourceId},
};

/// A pod that cannot pull an image.
pub struct Stuck {
    place: Place,
    account: String,
    pull_secrets: Vec<String>,
    has_controller: bool,
}

fn stuck(pod: Pod) -> Option<Stuck> {
    let (status, spec) = (pod.status?, pod.spec?);
    let containers = [status.init_container_statuses, status.container_statuses]
        .into_iter()
        .flatten()
        .flatten();
    let mut reasons = containers.filter_map(|container| container.state?.waiting?.reason);
    reasons.find(|reason| reason == "ImagePullBackOff" || reason == "ErrImagePull")?;
    Some(Stuck {
        has_controller: pod
            .metadata
            .owner_references
            .iter()
            .flatten()
            .any(|owner| owner.controller == Some(true)),
        place: Place {
            namespace: pod.metadata.namespace?.into(),
            name: pod.metadata.name?.into(),
            tenant: Name::default(),
        },
        account: spec
            .service_account_name
            .unwrap_or_else(|| "default".into()),
        pull_secrets: spec
            .image_pull_secrets
            .into_iter()
            .flatten()
            .map(|secret| secret.name)
            .collect(),
    })
}

/// The error is a note on why they are not shown.
pub async fn in_namespace(connection: &Connection, namespace: &str) -> Result<Vec<Stuck>, String> {
    let pods = Collection {
        namespace: namespace.into(),
        ..Collection::all(Kind::new("v1", "Pod", "pods", true))
    };
    match connection
        .list(&pods, |pod| serde_json::from_str(pod).map(stuck))
        .await
    {
        Ok(pods) => Ok(pods.into_iter().flatten().collect()),
        Err(error) => Err(format!(
            "pods that cannot pull are not shown: {}",
            unreadable(&error).map_or_else(|| error.to_string(), str::to_owned)
        )),
    }
}

impl Stuck {
    /// `secrets` are those that `resource` means the pod to have.
    fn group<'a>(
        &self,
        resource: &ResourceId,
        secrets: impl Iterator<Item = &'a Name>,
        by_admission: bool,
    ) -> Option<Group> {
        let lacking =
            secrets.filter(|secret| self.pull_secrets.iter().all(|own| **own != ***secret));
        let lacking = lacking.map(Name::as_str).collect::<Vec<_>>().join(" and ");
        let cure = match self.has_controller {
            true => "delete the pod, and its controller makes a new one",
            false => "delete the pod and create it again",
        };
        let why = match by_admission || self.pull_secrets.is_empty() {
            true => format!("it was created before {lacking} was attached\n{cure}"),
            false => format!(
                "it lacks {lacking}, since a pod takes its account's list once, and only if it has none of its own\nif its manifest has imagePullSecrets, add {lacking} there; else {cure}"
            ),
        };
        (!lacking.is_empty()).then(|| Group {
            verb: Verb::Is(Verdict::Failed),
            resource: resource.clone(),
            kind: "Pod".into(),
            detail: format!("it cannot pull its image: {why}").into(),
            objects: vec![self.place.clone()],
        })
    }

    /// By what the resource plans for the namespace.
    pub fn against_plan(&self, assessment: &Assessment) -> Option<Group> {
        let (spec, plan) = (
            &assessment.spec,
            assessment.plans.get(&self.place.namespace)?,
        );
        let blocks = plan.pull_secrets.iter().filter(|own| {
            spec.attach_of(own.block)
                .is_some_and(|attach| attach.is_for(&self.account))
        });
        let status = assessment.resource.status();
        let by_admission = status
            .condition(PULL_SECRETS_ATTACHED)
            .is_some_and(|condition| condition.reason == BY_ADMISSION);
        self.group(&spec.id, blocks.flat_map(|own| &own.names), by_admission)
    }

    /// By what its account records, which is all that a namespace's owner can read.
    pub async fn against_account(&self, connection: &Connection) -> Vec<Group> {
        let named = Collection {
            namespace: self.place.namespace.clone(),
            name: Some(self.account.as_str().into()),
            ..Collection::all(account_kind())
        };
        let accounts = connection
            .list(&named, Account::decode)
            .await
            .unwrap_or_default();
        let groups = accounts.iter().flat_map(|account| {
            let group = |resource| self.group(resource, account.held_by(resource).iter(), false);
            account.holders().filter_map(group)
        });
        groups.collect()
    }
}
