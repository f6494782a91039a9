//! Holds what `plan` said before an edit against what the controller then did.

use std::collections::{BTreeMap, BTreeSet};

use fake_apiserver::{Key, Server};
use serde_json::Value;

use super::{
    forecast::Forecast,
    history::{self, Id, Kind, Listing, PULL, Spec, StageWait},
    manifests,
    model::Failure,
    observe::{self, Snapshot, elements, is_attached_to, text},
    pull_secrets::{entries_of, has_changed_hands},
    seam,
    simulation::Simulation,
    violation::{Violation, require},
};

const RULE: &str = "plan predicts what happens";
const WRITES: [&str; 8] = [
    "create", "update", "adopt", "takeover", "replace", "withdraw", "disown", "delete",
];

pub struct Prediction {
    plan: Value,
    before: Snapshot,
    attached_before: BTreeMap<Key, bool>,
    edited: Id,
    refused_before: Vec<(Id, history::Key)>,
}

/// The replicas that keep their value, because the new one cannot work.
fn refusals(forecast: &Forecast) -> impl Iterator<Item = (Id, history::Key)> {
    forecast.outcomes.iter().flat_map(|(id, outcome)| {
        let held = outcome
            .failed
            .iter()
            .filter(|(_, it)| **it == Failure::BadValue);
        held.map(|(key, _)| (*id, *key))
    })
}

/// Whether each account of pods lists the pull secret.
fn attached(server: &Server) -> BTreeMap<Key, bool> {
    let accounts = server
        .objects()
        .filter(|(key, _)| key.kind == "ServiceAccount" && is_attached_to(key));
    accounts
        .map(|(key, account)| (key.clone(), entries_of(account).contains(&PULL)))
        .collect()
}

impl Prediction {
    pub async fn ask(simulation: &Simulation, id: Id, spec: &Spec) -> Result<Self, Violation> {
        let before = observe::snapshot(&simulation.network.lock().server);
        let plan = seam::plan(
            simulation.network.direct_transport(),
            simulation.options.install,
            vec![manifests::resource_for(
                simulation.options.install,
                id,
                spec,
            )],
        )
        .await;
        let plan = plan.map_err(|error| Violation {
            rule: RULE,
            detail: format!("plan failed: {error:#}"),
        })?;
        let forecast = simulation.network.lock().monitor.forecast.clone();
        Ok(Self {
            edited: id,
            refused_before: forecast.iter().flat_map(|it| refusals(it)).collect(),
            plan,
            before,
            attached_before: attached(&simulation.network.lock().server),
        })
    }

    /// The objects that the plan names under any of `verbs`.
    fn named(&self, verbs: &[&str]) -> BTreeSet<String> {
        let groups = elements(&self.plan["changes"])
            .iter()
            .filter(|group| verbs.contains(&text(&group["verb"])));
        let spell = |group: &Value, place: &Value| {
            format!(
                "{} {}/{}",
                text(&group["kind"]),
                text(&place["namespace"]),
                text(&place["name"])
            )
        };
        groups
            .flat_map(|group| {
                elements(&group["objects"])
                    .iter()
                    .map(move |place| spell(group, place))
            })
            .collect()
    }

    fn require(&self, holds: bool, key: &str, fact: &str) -> Result<(), Violation> {
        require(holds, RULE, || {
            let verbs = WRITES
                .into_iter()
                .chain(["attach", "detach", "pending", "refused", "held", "kept"]);
            let said: Vec<_> = verbs
                .filter(|verb| self.named(&[verb]).contains(key))
                .collect();
            format!("{key} {fact}, and plan said {said:?}")
        })
    }

    pub fn check_attached(&self, server: &Server) -> Result<(), Violation> {
        let (attaches, detaches) = (self.named(&["attach"]), self.named(&["detach"]));
        for (account, lists) in attached(server) {
            let key = observe::spell(&account);
            // The controller may have looked at the Secret between its two owners.
            let goes = detaches.contains(&key) && !(lists && has_changed_hands(server, &account));
            let expected = attaches.contains(&key) || self.attached_before[&account] && !goes;
            self.require(
                lists == expected,
                &key,
                if lists {
                    "lists the name"
                } else {
                    "lacks the name"
                },
            )?;
        }
        Ok(())
    }

    pub fn check_writes(&self, after: &Snapshot, forecast: &Forecast) -> Result<(), Violation> {
        let (creates, deletes) = (
            self.named(&["create", "replace"]),
            self.named(&["delete", "replace"]),
        );
        let writes = self.named(&WRITES);
        let keys: BTreeSet<_> = self
            .before
            .keys()
            .chain(after.keys())
            .chain(&writes)
            .collect();
        let specs = || {
            forecast
                .world
                .resources
                .values()
                .map(|resource| &resource.spec)
        };
        // What plan calls pending is written once a wait has passed.
        let mut open = self.named(&["pending"]);
        open.retain(|_| specs().any(|spec| matches!(spec.staged, Some(StageWait::Seconds(_)))));
        // Only the controller asks the registry, and whatever fails or stays may follow from a refusal
        // that it has yet to report.
        let refused = refusals(forecast).filter(|_| specs().any(|spec| spec.verifies));
        for refusal @ (id, key) in refused {
            open.insert(format!("{key:?}"));
            if id == self.edited || !self.refused_before.contains(&refusal) {
                let failed = forecast.outcomes.values().flat_map(|it| it.failed.keys());
                let kept = (forecast.world.objects.iter())
                    .filter(|(_, object)| object.parts.values().any(|part| part.kept.is_some()));
                open.extend(
                    failed
                        .chain(kept.map(|(key, _)| key))
                        .map(|key| format!("{key:?}")),
                );
            }
        }
        for key in keys.into_iter().filter(|key| !open.contains(*key)) {
            let (old, new) = (self.before.get(key), after.get(key));
            let same_object = old.zip(new).filter(|(old, new)| old.uid == new.uid);
            let (created, deleted) = (
                new.is_some() && same_object.is_none(),
                old.is_some() && same_object.is_none(),
            );
            self.require(
                created == creates.contains(key),
                key,
                if created {
                    "was created"
                } else {
                    "was not created"
                },
            )?;
            self.require(
                deleted == deletes.contains(key),
                key,
                if deleted {
                    "was deleted"
                } else {
                    "was not deleted"
                },
            )?;
            let changed = same_object.is_some_and(|(old, new)| old.content != new.content);
            self.require(!changed || writes.contains(key), key, "changed")?;
            self.require(old != new || !writes.contains(key), key, "was not written")?;
        }
        Ok(())
    }

    /// The model's failures stand for the controller's, since the two have been compared.
    pub fn check_refusals(&self, id: Id, after: &Forecast) -> Result<(), Violation> {
        let refused = self.named(&["refused"]);
        let own = after
            .outcomes
            .get(&id)
            .into_iter()
            .flat_map(|outcome| &outcome.failed);
        for key in own
            .filter(|(_, failure)| !matches!(failure, Failure::Stopped | Failure::Staged))
            .map(|(key, _)| format!("{key:?}"))
        {
            // Only the controller asks the registry, and a later stage is not tried.
            let spec = &after.world.resources[&id].spec;
            let held = spec.cordoned
                || spec.verifies && key.ends_with(PULL)
                || self.named(&["pending"]).contains(&key)
                || self.named(&["held"]).contains(&key);
            self.require(refused.contains(&key) || held, &key, "was refused")?;
        }
        let accounts = after
            .world
            .accounts
            .iter()
            .filter(|(_, listing)| **listing == Listing::Declared);
        let declared = Vec::from_iter(
            accounts.map(|((namespace, name), _)| Kind::ServiceAccount.at(namespace, name)),
        );
        let failed: BTreeSet<_> = after
            .outcomes
            .values()
            .flat_map(|outcome| outcome.failed.keys())
            .chain(&declared)
            .map(|key| format!("{key:?}"))
            .collect();
        refused
            .iter()
            .try_for_each(|key| self.require(failed.contains(key), key, "was not refused"))
    }
}
