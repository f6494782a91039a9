//! How far each resource's pull secrets have got towards pods, once its replicas have been followed.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::Value;

use super::{
    connection::Unreadable,
    files::stored,
    outcome::{Action, Effect, Finding, Obstacle},
    work::{View, Work},
    world::World,
};
use crate::{
    api::{
        attachment::{self, AttachmentSpec},
        status::{BY_ADMISSION, ON_ACCOUNTS, PULL_SECRETS_ATTACHED, Truth},
    },
    attach::{Account, Accounts, Matcher, account_kind},
    client::{ApiError, Call, Collection},
    model::{Failure, Kind, Name, NamePatterns, ObjectKey, Reason, TypeName, marks},
    objects::{Route, idle_block, wish},
    worker::attach::attachment_kind,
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
        if !attaches && !stored.accounts && !stored.admission {
            return Ok(found);
        }
        let status = cx.resource.status();
        let condition = status.condition(PULL_SECRETS_ATTACHED);
        let route = match condition.map(|condition| condition.reason.as_str()) {
            Some(BY_ADMISSION) => Route::Admission,
            Some(ON_ACCOUNTS) => Route::Accounts,
            _ if stored.accounts && !stored.admission || !cx.spec.id.is_global() => Route::Accounts,
            _ if self.has_policy().await => Route::Admission,
            _ => Route::Accounts,
        };
        if route == Route::Accounts || stored.accounts {
            found.findings.extend(self.on_accounts(work, route).await?);
        }
        if route == Route::Admission {
            found.findings.extend(self.at_admission(work).await?);
        }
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

    /// Whether a resource that has not reported its route would take admission.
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
                .any(|policy| policy["spec"]["paramKind"]["kind"] == attachment::KIND),
            Err(_) => {
                self.world.note("you may not list admission policies, so pull secrets are assumed to go on ServiceAccounts");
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

    async fn on_accounts(&mut self, work: &Work, route: Route) -> anyhow::Result<Vec<Finding>> {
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
            let mut wish = wish(cx, work.objects.entries(), route, account)?;
            let is_disowned = |name: &&Name| work.is_disowned(&key.0, name);
            wish.leave.extend(
                wish.leave_if_disowned
                    .iter()
                    .filter(is_disowned)
                    .cloned()
                    .collect::<Vec<_>>(),
            );
            let edit = account.edit(&cx.spec.id, &wish);
            let after = edit
                .as_ref()
                .ok()
                .and_then(Option::as_ref)
                .map_or(&account.pull_secrets, |edit| &edit.pull_secrets);
            let lines = [&account.pull_secrets, after].map(|names| {
                names
                    .iter()
                    .map(|name| format!("imagePullSecrets: {name}"))
                    .collect()
            });
            let mut finding = finding(work, &kind, (&key.0, &key.1), lines, !wish.add.is_empty());
            finding.obstacle = edit.err().map(Obstacle::Refused).or(finding.obstacle);
            (finding.wanted || !finding.effects.is_empty() || finding.obstacle.is_some())
                .then_some(finding)
        });
        Ok(findings.collect())
    }

    async fn at_admission(&self, work: &Work) -> anyhow::Result<Vec<Finding>> {
        let (cx, kind, name) = (
            &work.cx,
            attachment_kind(),
            Name::from(marks::attachment_name(&work.cx.spec.id)),
        );
        let mut spec = AttachmentSpec::default();
        if let Some(connection) = self.world.connection {
            let found = connection.api.find(Call::get(&kind, "", &name)).await;
            let parse = |text: String| {
                serde_json::from_str::<Value>(&text)
                    .and_then(|mut object| serde_json::from_value(object["spec"].take()))
            };
            let found =
                found.and_then(|found| found.map(parse).transpose().map_err(ApiError::unreadable));
            spec = found
                .map_err(|error| {
                    Unreadable(
                        error
                            .failure(false)
                            .within(format_args!("cannot read {}", kind.plural)),
                    )
                })?
                .unwrap_or_default();
        }
        let (matcher, leaves) = (Matcher::new(&spec.rules), cx.leaves_pull_secrets());
        let line = |secret: &str, accounts: Option<&str>| match accounts {
            Some(accounts) => format!("{secret}, for new pods whose account matches {accounts}"),
            None => format!("{secret}, for new pods"),
        };
        let names = cx
            .cluster
            .namespace_names()
            .filter(|name| !leaves && self.focus.is_none_or(|focus| ***name == *focus));
        let findings = names.filter_map(|namespace| {
            let (plan, given) = (
                cx.targets.plan(namespace),
                matcher.secrets_in(cx.cluster.open_namespace(namespace)?),
            );
            let mut wanted = Vec::new();
            for own in plan.iter().flat_map(|plan| &plan.pull_secrets) {
                let accounts = cx
                    .spec
                    .attach_of(own.block)?
                    .accounts
                    .as_ref()
                    .map(NamePatterns::as_regex);
                wanted.extend(own.names.iter().map(|secret| line(secret, accounts)));
            }
            // What is kept, or may only have failed to render, goes on being given.
            let stays = |secret: &str| {
                work.keeps_secret(namespace, secret)
                    || plan.is_some_and(|plan| !plan.is_complete())
                    || !cx.spec.knows_its_targets()
            };
            let before = given
                .iter()
                .map(|(secret, accounts)| (line(secret, *accounts), stays(secret)));
            let before = before
                .filter(|(line, stays)| !stays || wanted.contains(line))
                .map(|(line, _)| line)
                .collect();
            let is_wanted = !wanted.is_empty();
            let finding = finding(work, &kind, (namespace, &name), [before, wanted], is_wanted);
            (is_wanted || !finding.effects.is_empty() || finding.obstacle.is_some())
                .then_some(finding)
        });
        Ok(findings.collect())
    }
}

impl Work {
    fn secret(namespace: &Name, name: &str) -> ObjectKey {
        let group_kind = Arc::new(TypeName::new("v1", "Secret").group_kind());
        ObjectKey {
            namespace: namespace.clone(),
            group_kind,
            name: name.into(),
        }
    }

    fn is_disowned(&self, namespace: &Name, secret: &str) -> bool {
        let observed = self
            .cx
            .around
            .shared
            .store
            .observed(&Self::secret(namespace, secret));
        observed.is_some_and(|observed| observed.created_label && !observed.managed_label)
    }

    fn keeps_secret(&self, namespace: &Name, secret: &str) -> bool {
        let entry = self.objects.entries().get(&Self::secret(namespace, secret));
        entry.is_some_and(|entry| !entry.is_wanted())
    }
}
