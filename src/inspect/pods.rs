//! Pods that cannot pull: they lack a pull secret, or have one that does not work.

use k8s_openapi::api::core::v1::Pod;

use super::{
    connection::{Connection, unreadable},
    groups::{Fate, Group, Place, Verb},
    outcome::Assessment,
};
use crate::{
    api::status::{BY_ADMISSION, PULL_SECRETS_ATTACHED},
    attach::{Account, account_kind},
    client::Collection,
    model::{Kind, Name, ResourceId},
};

/// How registries and container runtimes say that a login is wrong.
const REFUSALS: [&str; 5] = [
    "unauthorized",
    "authorization failed",
    "authentication required",
    "access denied",
    "403 forbidden",
];

/// A pod that cannot pull an image.
pub struct Stuck {
    place: Place,
    account: String,
    pull_secrets: Vec<String>,
    has_controller: bool,
    /// The kubelet's.
    message: String,
}

fn stuck(pod: Pod) -> Option<Stuck> {
    let (status, spec) = (pod.status?, pod.spec?);
    let containers = [status.init_container_statuses, status.container_statuses]
        .into_iter()
        .flatten()
        .flatten();
    let mut waiting = containers.filter_map(|container| container.state?.waiting);
    let waiting = waiting.find(|it| {
        matches!(
            it.reason.as_deref(),
            Some("ImagePullBackOff" | "ErrImagePull")
        )
    })?;
    Some(Stuck {
        message: waiting.message.unwrap_or_default(),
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
            verb: Verb::Is(Fate::Failed),
            resource: resource.clone(),
            kind: "Pod".into(),
            detail: format!("it cannot pull its image: {why}").into(),
            objects: vec![self.place.clone()],
        })
    }

    /// For a pod that names a Secret among the resource's replicas. A misspelt image stops a pull too,
    /// so it is the resource's failure only if the registry has refused the login.
    pub fn in_spite_of(&self, assessment: &Assessment) -> Option<Group> {
        let replicas = assessment
            .findings
            .iter()
            .map(|it| &it.key)
            .filter(|key| key.namespace == self.place.namespace);
        let mut secrets = replicas.filter(|key| key.group_kind.is_secret());
        let secret = &secrets
            .find(|key| self.pull_secrets.iter().any(|own| *own == *key.name))?
            .name;
        let message = self.message.to_lowercase();
        let (verdict, cure) = match REFUSALS.iter().any(|word| message.contains(word)) {
            true => (
                Fate::Failed,
                format!("the registry refuses it; check the password in the source of {secret}"),
            ),
            false => (
                Fate::Warning,
                format!("check the image's name, then the password in the source of {secret}"),
            ),
        };
        Some(Group {
            verb: Verb::Is(verdict),
            resource: assessment.spec.id.clone(),
            kind: "Pod".into(),
            detail: format!(
                "it cannot pull its image, though it has {secret}: {}\n{cure}",
                self.message
            )
            .into(),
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
