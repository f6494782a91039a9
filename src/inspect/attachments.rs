//! How far each resource's pull secrets have got towards pods, once its replicas have been followed.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use serde_json::{Value, json};

use super::{
    files::stored,
    outcome::{Action, Effect, Finding, Obstacle},
    work::{View, Work},
    world::World,
};
use crate::{
    api::status::{BY_ADMISSION, ON_ACCOUNTS, PULL_SECRETS_ATTACHED, Truth},
    attach::{Account, AccountKey, Accounts, Table, Wish, account_kind, wish},
    client::Collection,
    model::{Failure, Kind, Name, ObjectKey, Reason, ResourceId, TypeName},
    objects::Context,
    stored::ready,
};

#[derive(Default)]
pub struct Attachments {
    accounts: Accounts,
    /// For each resource that attaches or detaches: whether admission serves its pods.
    is_admitted: HashMap<ResourceId, bool>,
}

impl Attachments {
    /// For before the replicas are followed, since what cannot be attached holds up dependants.
    pub async fn read(
        world: &World<'_>,
        focus: Option<&str>,
        works: &mut [Work],
    ) -> anyhow::Result<Self> {
        let attaches = |work: &&mut Work| {
            let Context { spec, resource, .. } = work.cx();
            spec.attaches() && !resource.deleting || resource.records.attached.accounts
        };
        let (mut this, mut policy) = (Self::default(), None);
        for work in works.iter_mut().filter(attaches) {
            if this.is_admitted.is_empty() {
                this.accounts = accounts(world, focus).await?;
            }
            let (id, status) = (work.cx().spec.id.clone(), work.cx().resource.status());
            let is_admitted = match status
                .condition(PULL_SECRETS_ATTACHED)
                .map(|it| &*it.reason)
            {
                Some(BY_ADMISSION) => true,
                Some(ON_ACCOUNTS) => false,
                _ if !id.is_global() => false,
                _ if policy.is_some() => policy == Some(true),
                _ => *policy.insert(has_policy(world).await),
            };
            this.is_admitted.insert(id.clone(), is_admitted);
            // Kubernetes gives each namespace this account, and no pod that uses it starts before then.
            for namespace in planned(work).filter(|_| work.view != View::Cluster) {
                let key = (namespace.clone(), Name::from("default"));
                if this.accounts.get(&key).is_none() {
                    let object = json!({"metadata": {"namespace": key.0, "name": key.1}});
                    this.accounts
                        .set(&key, Some(Arc::new(Account::decode(&object.to_string())?)));
                }
            }
            work.note_accounts(this.accounts.clone(), is_admitted);
            // A resource that is applied again finds names whose Secrets it once left behind.
            let holding = this
                .accounts
                .recorded_by(&id)
                .filter_map(|key| this.accounts.get(key));
            let held = holding.flat_map(|account| {
                account
                    .held_by(&id)
                    .iter()
                    .map(|name| ObjectKey::secret(&account.key.0, name))
            });
            let unknown: BTreeSet<_> = held
                .filter(|key| work.machine.objects().entries().get(key).is_none())
                .collect();
            if !unknown.is_empty() {
                let store = &work.cx().around.shared.store;
                store.locate(world, &Kind::secret().name).await;
                store.find(world, &Vec::from_iter(&unknown), focus).await?;
            }
        }
        Ok(this)
    }

    fn wishes(&self, work: &Work) -> Vec<(&Account, Wish)> {
        let (cx, accounts) = (work.cx(), &self.accounts);
        if !self.is_admitted.contains_key(&cx.spec.id) {
            return Vec::new();
        }
        let keys = planned(work).flat_map(|namespace| accounts.keys_in(namespace));
        let keys: BTreeSet<_> = keys.chain(accounts.recorded_by(&cx.spec.id)).collect();
        let was_deleted = |key: &ObjectKey| {
            let observed = cx.around.shared.store.observed(key);
            observed.is_none_or(|observed| !observed.created_label || observed.managed_label)
        };
        let wishes = keys.into_iter().filter_map(|key| {
            let account = &**accounts.get(key)?;
            let mut wish = wish(cx, work.machine.objects().entries(), account, was_deleted)?;
            wish.leave = std::mem::take(&mut wish.remove_unless_disowned);
            Some((account, wish))
        });
        wishes.collect()
    }

    fn refusal(&self, work: &Work, account: &Account, wish: &Wish) -> Option<Failure> {
        account.refusal(wish, self.is_admitted[&work.cx().spec.id])
    }

    /// Which Secrets are pull secrets cannot be told without reading them, so an account counts as
    /// attached once it has any that the status lists for its namespace.
    fn of_unseen_secrets(&self, work: &Work) -> Vec<Finding> {
        let cx = work.cx();
        if work.view != View::Namespace || self.is_admitted.get(&cx.spec.id) != Some(&false) {
            return Vec::new();
        }
        let mut findings = Vec::new();
        for plan in cx.targets.plans().filter(|plan| plan.failures.is_empty()) {
            let blocks = Vec::from_iter(
                plan.incomplete
                    .iter()
                    .filter_map(|block| cx.spec.attach_of(*block)),
            );
            let secrets = work
                .reported
                .iter()
                .filter(|it| it.kind == "Secret" && *it.namespace == *plan.target.name);
            let secrets = Vec::from_iter(secrets.map(|it| Name::from(&it.name)));
            let default = (plan.target.name.clone(), Name::from("default"));
            let keys =
                BTreeSet::from_iter(self.accounts.keys_in(&plan.target.name).chain([&default]));
            for key in keys
                .into_iter()
                .filter(|key| !secrets.is_empty() && blocks.iter().any(|it| it.is_for(&key.1)))
            {
                let has = self
                    .accounts
                    .get(key)
                    .is_some_and(|it| it.pull_secrets.iter().any(|name| secrets.contains(name)));
                let new = secrets.iter().filter(|_| !has).collect();
                findings.push(finding(work, key, [BTreeSet::new(), new], true));
            }
        }
        findings
    }

    /// The findings of each of `works`, once their replicas are where they end.
    pub fn assess(&self, world: &World, works: &[Work]) -> Vec<Vec<Finding>> {
        let mut wishes: Vec<_> = works.iter().map(|work| self.wishes(work)).collect();
        // A name stays if one resource drops it as another takes it up.
        let mut ends = HashMap::<&AccountKey, Account>::new();
        for (work, wishes) in works.iter().zip(&mut wishes) {
            let id = &work.cx().spec.id;
            for (account, wish) in wishes.iter_mut().filter(|_| work.pause().is_none()) {
                let is_gone = |other: &&ResourceId| {
                    other.group() == id.group() && !world.resources.contains_key(other)
                };
                wish.gone = account.holders().filter(is_gone).cloned().collect();
                ends.entry(&account.key)
                    .or_insert_with(|| account.clone())
                    .grant(id, wish);
            }
        }
        let found = works.iter().zip(wishes).map(|(work, wishes)| {
            let failed = wishes.first().and_then(|_| reported_failure(work));
            let findings = wishes.iter().filter_map(|(account, wish)| {
                let mut own = Account::clone(account);
                own.grant(&work.cx().spec.id, wish);
                let end = ends
                    .get(&account.key)
                    .filter(|_| work.pause().is_none())
                    .unwrap_or(&own);
                let (before, after) = (&account.pull_secrets, &end.pull_secrets);
                let gone = wish
                    .remove
                    .iter()
                    .filter(|name| before.contains(name) && !after.contains(name));
                let new = wish
                    .add
                    .iter()
                    .filter(|name| !before.contains(name) && after.contains(name));
                let mut finding = finding(
                    work,
                    &account.key,
                    [gone.collect(), new.collect()],
                    !wish.add.is_empty(),
                );
                let failed = failed.clone().filter(|_| !finding.effects.is_empty());
                let refusal = self.refusal(work, &own, wish).or(failed);
                finding.obstacle = refusal.map(Obstacle::Refused).or(finding.obstacle);
                (finding.wanted || !finding.effects.is_empty() || finding.obstacle.is_some())
                    .then_some(finding)
            });
            let mut findings = Vec::from_iter(findings);
            let unseen = self.of_unseen_secrets(work);
            findings.retain(|it| unseen.iter().all(|other| other.key != it.key));
            findings.extend(unseen);
            findings
        });
        found.collect()
    }
}

fn planned(work: &Work) -> impl Iterator<Item = &Name> {
    let plans = work.cx().targets.plans();
    plans
        .filter(|plan| !plan.pull_secrets.is_empty())
        .map(|plan| &plan.target.name)
}

/// What the controller has failed at is not merely pending.
fn reported_failure(work: &Work) -> Option<Failure> {
    let status = (work.view != View::Plan).then(|| work.cx().resource.status())?;
    let condition = status.condition(PULL_SECRETS_ATTACHED);
    let failed = condition.filter(|it| it.status == Truth::False && it.reason != "NoPullSecret")?;
    Some(Failure::new(
        Reason::Refused,
        ready::cause_of_accounts(&failed.message),
    ))
}

fn finding(
    work: &Work,
    (namespace, name): &AccountKey,
    [gone, new]: [BTreeSet<&Name>; 2],
    wanted: bool,
) -> Finding {
    let effects = [(Action::Detach, '-', gone), (Action::Attach, '+', new)].into_iter();
    let effects = effects
        .filter(|(.., names)| !names.is_empty())
        .map(|(action, sign, names)| {
            let lines = names
                .iter()
                .map(|name| format!("{sign}imagePullSecrets: {name}\n"));
            Effect {
                action,
                diff: lines.collect::<String>().into(),
            }
        });
    let effects: Vec<_> = effects.collect();
    let paused = work.pause().filter(|_| !effects.is_empty());
    Finding {
        key: ObjectKey {
            namespace: namespace.clone(),
            group_kind: account_kind().group_kind.clone(),
            name: name.clone(),
        },
        tenant: work
            .cx()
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
        is_attachment: true,
        wanted,
    }
}

/// Whether a mutating policy reads a table of rules.
async fn has_policy(world: &World<'_>) -> bool {
    let Some(connection) = world.connection else {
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
            world.note("you may not list admission policies, so pods are assumed to get pull secrets from their accounts only");
            false
        }
    }
}

/// Those of the cluster, and those that only the files have.
async fn accounts(world: &World<'_>, focus: Option<&str>) -> anyhow::Result<Accounts> {
    let (kind, namespace) = (account_kind(), Name::from(focus.unwrap_or_default()));
    let known = world.reading.borrow().accounts.get(&namespace).cloned();
    let mut accounts = known.clone().unwrap_or_default();
    if let (None, Some(connection)) = (known, world.connection) {
        let collection = Collection {
            namespace: namespace.clone(),
            ..Collection::all(kind.clone())
        };
        for account in connection
            .list_within(&world.cluster.listed, &collection, Account::decode)
            .await?
        {
            accounts.set(&account.key.clone(), Some(Arc::new(account)));
        }
        world
            .reading
            .borrow_mut()
            .accounts
            .insert(namespace, accounts.clone());
    }
    for (key, manifest) in world.files.of_kind(&kind) {
        let written = Account::decode(&stored(&key, manifest, None).to_string());
        if let Some(account) = written.ok().filter(|it| accounts.get(&it.key).is_none()) {
            accounts.set(&account.key.clone(), Some(Arc::new(account)));
        }
    }
    Ok(accounts)
}
