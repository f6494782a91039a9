//! Holds what `plan` said before an edit against what the controller then did.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    forecast::Forecast,
    history::{Id, Spec},
    invariants::{Violation, require},
    manifests,
    model::Failure,
    observe::{self, Snapshot, elements, text},
    seam,
    simulation::Simulation,
};

const RULE: &str = "plan predicts what happens";
const WRITES: [&str; 8] = [
    "create", "update", "adopt", "takeover", "replace", "withdraw", "disown", "delete",
];

pub struct Prediction {
    plan: Value,
    before: Snapshot,
}

impl Prediction {
    pub async fn ask(simulation: &Simulation, id: Id, spec: &Spec) -> Result<Self, Violation> {
        let before = observe::snapshot(&simulation.network.lock().server);
        let plan = seam::plan(
            simulation.network.direct_transport(),
            vec![manifests::resource(id, spec)],
        )
        .await;
        let plan = plan.map_err(|error| Violation {
            rule: RULE,
            detail: format!("plan failed: {error:#}"),
        })?;
        Ok(Self { plan, before })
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
            let verbs = WRITES.into_iter().chain(["refused", "held", "kept"]);
            let said: Vec<_> = verbs
                .filter(|verb| self.named(&[verb]).contains(key))
                .collect();
            format!("{key} {fact}, and plan said {said:?}")
        })
    }

    pub fn check_writes(&self, after: &Snapshot) -> Result<(), Violation> {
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
        for key in keys {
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
            .filter(|(_, failure)| **failure != Failure::Stopped)
            .map(|(key, _)| format!("{key:?}"))
        {
            let held =
                after.world.resources[&id].spec.cordoned || self.named(&["held"]).contains(&key);
            self.require(refused.contains(&key) || held, &key, "was refused")?;
        }
        let failed: BTreeSet<_> = after
            .outcomes
            .values()
            .flat_map(|outcome| outcome.failed.keys())
            .map(|key| format!("{key:?}"))
            .collect();
        refused
            .iter()
            .try_for_each(|key| self.require(failed.contains(key), key, "was not refused"))
    }
}
