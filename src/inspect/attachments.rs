//! How far each resource's pull secrets have got towards pods, once its replicas have been followed.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::Value;

use super::{
    files::stored,
    outcome::{Action, Effect, Finding, Obstacle},
    work::{View, Work},
    world::World,
};
use crate::{
    api::status::{BY_ADMISSION, ON_ACCOUNTS, PULL_SECRETS_ATTACHED, Truth},
    attach::{Account, Accounts, Table, account_kind, idle_block, wish},
    client::Collection,
    model::{Failure, Kind, Name, ObjectKey, Reason, TypeName},
};

pub struct Attachments<'a> {
    world: &'a World<'a>,
    focus: Option<&'a str>,
    accounts: Option<Accounts>,
}

#[derive(Default)]
pub struct Found {
    pub findings: Vec<Finding>,
    pub problems: Vec<Failure>,
}

/// `lines` are the entries before and after.
fn finding(
    work: &Work,
    kind: &Kind,
    (namespace, name): (&Name, &Name),
    lines: [Vec<String>; 2],
    wanted: bool,
) -> Finding {
    let [before, after] = &lines;
    let removed = before
        .iter()
        .filter(|line| !after.contains(line))
        .map(|line| format!("-{line}\n"));
    let added = after
        .iter()
        .filter(|line| !before.contains(line))
        .map(|line| format!("+{line}\n"));
    let effects = [
        (Action::Detach, removed.collect::<String>()),
        (Action::Attach, added.collect()),
    ];
    let effects: Vec<_> = effects
        .into_iter()
        .filter(|(_, diff)| !diff.is_empty())
        .map(|(action, diff)| Effect {
            action,
            diff: diff.into(),
        })
        .collect();
    let paused = work.pause().filter(|_| !effects.is_empty());
    Finding {
        key: ObjectKey {
            namespace: namespace.clone(),
            group_kind: kind.group_kind.clone(),
            name: name.clone(),
        },
        tenant: work
            .cx
            .cluster
            .tenant_of(namespace)
            .cloned()
            .unwrap_or_default(),
        digests: Vec::new(),
        effects: if paused.is_some() {
            Vec::new()
        } else {
            effects
        },
        obstacle: paused.map(Obstacle::Held),
        wanted,
    }
}

impl<'a> Attachments<'a> {
    pub fn new(world: &'a World<'a>, focus: Option<&'a str>) -> Self {
        Self {
            world,
            focus,
            accounts: None,
        }
    }

    pub async fn assess(&mut self, work: &Work) -> anyhow::Result<Found> {
        let (cx, mut found) = (&work.cx, Found::default());
        let (attaches, stored) = (
            cx.spec.attaches() && !cx.resource.deleting,
            cx.resource.stored_attached,
        );
        if !attaches && !stored.accounts {
            return Ok(found);
        }
        let status = cx.resource.status();
        let condition = status.condition(PULL_SECRETS_ATTACHED);
        let is_admitted = match condition.map(|condition| condition.reason.as_str()) {
            Some(BY_ADMISSION) => true,
            Some(ON_ACCOUNTS) => false,
            _ => cx.spec.id.is_global() && self.has_policy().await,
        };
        found.findings = self.on_accounts(work, is_admitted).await?;
        // What the controller has failed at is not merely pending.
        let failed = condition
            .filter(|condition| condition.status == Truth::False && work.view != View::Plan);
        if let Some(failed) = failed.filter(|failed| failed.reason != "NoPullSecret") {
            for finding in found
                .findings
                .iter_mut()
                .filter(|finding| !finding.effects.is_empty())
            {
                let cause = failed
                    .message
                    .split_once(": ServiceAccount ")
                    .and_then(|(_, rest)| rest.split_once(": "));
                let cause = cause.map_or(failed.message.as_str(), |(_, cause)| cause);
                finding.obstacle = Some(Obstacle::Refused(Failure::new(Reason::Refused, cause)));
            }
        }
        for (block, _) in cx
            .spec
            .attaching()
            .filter(|_| attaches && work.view != View::Namespace)
        {
            let reached = || {
                cx.targets
                    .plans()
                    .filter(|plan| plan.pull_secrets.iter().any(|own| own.block == block))
            };
            if reached().all(|plan| plan.pull_secrets_of(block).is_empty())
                && reached().any(|plan| !plan.incomplete.contains(&block))
            {
                found.problems.push(idle_block(block));
            }
        }
        Ok(found)
    }

    /// Whether a mutating policy reads a table of rules.
    async fn has_policy(&self) -> bool {
        let Some(connection) = self.world.connection else {
            return false;
        };
        let name = TypeName::new("admissionregistration.k8s.io/v1", "MutatingAdmissionPolicy");
        let Ok(Some(kind)) = connection.discovery.find_any_version(&name, false).await else {
            return false;
        };
        match connection
            .list::<Value>(&Collection::all(kind), |policy| {
                serde_json::from_str(policy)
            })
            .await
        {
            Ok(policies) => policies
                .iter()
                .any(|policy| policy["spec"]["paramKind"]["kind"] == *Table::kind().name.kind),
            Err(_) => {
                self.world.note("you may not list admission policies, so pods are assumed to get pull secrets from their accounts only");
                false
            }
        }
    }

    async fn accounts(&mut self) -> anyhow::Result<Accounts> {
        if let Some(known) = &self.accounts {
            return Ok(known.clone());
        }
        let (kind, mut accounts) = (account_kind(), Accounts::default());
        let collection = Collection {
            namespace: self.focus.unwrap_or_default().into(),
            ..Collection::all(kind.clone())
        };
        let live = match self.world.connection {
            Some(connection) => connection.list(&collection, Account::decode).await?,
            None => Vec::new(),
        };
        let written = self.world.files.of_kind(&kind);
        let written = written.filter_map(|(key, manifest)| {
            Account::decode(&stored(&key, manifest, None).to_string()).ok()
        });
        for account in written.chain(live) {
            accounts.set(&account.key.clone(), Some(Arc::new(account)));
        }
        Ok(self.accounts.insert(accounts).clone())
    }

    async fn on_accounts(
        &mut self,
        work: &Work,
        is_admitted: bool,
    ) -> anyhow::Result<Vec<Finding>> {
        let (cx, mut accounts) = (&work.cx, self.accounts().await?);
        let planned = || {
            cx.targets
                .plans()
                .filter(|plan| !plan.pull_secrets.is_empty())
                .map(|plan| &plan.target.name)
        };
        // Kubernetes gives each namespace this account, and no pod that uses it starts before then.
        for key in planned().map(|namespace| (namespace.clone(), Name::from("default"))) {
            if accounts.get(&key).is_none() && work.view != View::Cluster {
                let object = serde_json::json!({"metadata": {"namespace": key.0, "name": key.1}});
                accounts.set(&key, Some(Arc::new(Account::decode(&object.to_string())?)));
            }
        }
        let keys: BTreeSet<_> = planned()
            .flat_map(|namespace| accounts.keys_in(namespace))
            .chain(accounts.recorded_by(&cx.spec.id))
            .collect();
        let kind = account_kind();
        let findings = keys.into_iter().filter_map(|key| {
            let account = accounts.get(key)?;
            let mut wish = wish(cx, work.objects.entries(), account, |key| {
                !work.is_disowned(key)
            })?;
            wish.leave = std::mem::take(&mut wish.remove_unless_disowned);
            let mut edited = Account::clone(account);
            edited.grant(&cx.spec.id, &wish);
            let refusal = edited
                .refusal(&wish)
                .filter(|_| !is_admitted || account.is_strict);
            let lines = [&account.pull_secrets, &edited.pull_secrets].map(|names| {
                names
                    .iter()
                    .map(|name| format!("imagePullSecrets: {name}"))
                    .collect()
            });
            let mut finding = finding(work, &kind, (&key.0, &key.1), lines, !wish.add.is_empty());
            finding.obstacle = refusal.map(Obstacle::Refused).or(finding.obstacle);
            (finding.wanted || !finding.effects.is_empty() || finding.obstacle.is_some())
                .then_some(finding)
        });
        Ok(findings.collect())
    }
}

impl Work {
    fn is_disowned(&self, secret: &ObjectKey) -> bool {
        let observed = self.cx.around.shared.store.observed(secret);
        observed.is_some_and(|observed| observed.created_label && !observed.managed_label)
    }
}
