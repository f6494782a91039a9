//! `dependsOn`: tells dependants where work is left, and asks the same of dependencies.

use std::sync::Arc;

use super::Reconciler;
use crate::{
    aggregate::{Entry, State},
    index::{Message, Trouble, worst_dependency},
    model::{Name, ObjectKey, ResourceId},
    plan::dependencies,
};

fn is_held_up(entry: &Entry) -> bool {
    matches!(entry.state(), State::Waiting | State::Blocked)
}

impl Reconciler {
    pub(super) fn publish_outlook(&mut self) {
        let unusable = !self.program.knows_its_targets()
            || self.account.is_err()
            || self
                .program
                .own_tenant(&self.cluster)
                .is_some_and(|tenant| tenant.is_err());
        let never_ran = self.program.cordoned && self.scribe.ready.is_none();
        let everywhere =
            (self.resource.deleting || self.dependency_problem.is_some() || unusable || never_ran)
                .then_some(Trouble::Failed);
        // A dependant that has waited for us passed the barrier before this spec was seen.
        let everywhere = everywhere.or((!self.targets.spec_planned()).then_some(Trouble::Pending));
        let outlook = &mut self.outlook;
        let published = self.handle.outlook.load();
        let wholly =
            (published.everywhere, published.cordoned) != (everywhere, self.program.cordoned);
        (outlook.everywhere, outlook.cordoned) = (everywhere, self.program.cordoned);
        let before = outlook.trouble("");
        let mut moved = self.ledger.take_moved();
        moved.retain(|place| {
            let new = self.ledger.trouble_in(place);
            let old = match new {
                Some(new) => outlook.places.insert(place.clone(), new),
                None => outlook.places.remove(place),
            };
            outlook.failed_places = outlook.failed_places
                + usize::from(new == Some(Trouble::Failed))
                - usize::from(old == Some(Trouble::Failed));
            old != new
        });
        if moved.is_empty() && !wholly {
            return;
        }
        self.handle.outlook.store(Arc::new(outlook.clone()));
        let wholly =
            wholly || moved.iter().any(|place| place.is_empty()) || before != outlook.trouble("");
        let (directory, places) = (
            &self.engine.index.directory,
            (!wholly).then(|| moved.into()),
        );
        for dependant in directory.dependants_of(&self.program.id) {
            directory.send(&dependant, Message::Dependency(places.clone()));
        }
    }

    pub(super) fn check_dependencies(&mut self) {
        let (directory, program) = (&self.engine.index.directory, &self.program);
        if self.outlook.depends_on != program.depends_on {
            let old = std::mem::replace(&mut self.outlook.depends_on, program.depends_on.clone());
            self.handle.outlook.store(Arc::new(crate::index::Outlook {
                depends_on: program.depends_on.clone(),
                ..(**self.handle.outlook.load()).clone()
            }));
            directory.set_dependencies(&program.id, &old, &program.depends_on);
        }
        let problem = dependencies::problem(program, |id| {
            Some(directory.get(id)?.outlook.load().depends_on.clone())
        });
        self.dependency_problem = problem.filter(|_| !self.resource.deleting);
    }

    pub(super) fn dependency_moved(&mut self, places: Option<&[Name]>) {
        let keys = match places {
            Some(places) => places
                .iter()
                .flat_map(|place| self.ledger.in_namespace(place))
                .filter(|(_, entry)| is_held_up(entry))
                .map(|(key, _)| key.clone())
                .collect(),
            None => {
                self.check_dependencies();
                self.ledger.keys_where(|_, entry| is_held_up(entry))
            }
        };
        keys.iter().for_each(|key| self.review(key));
        self.scribe.touch();
    }

    /// The dependency that keeps an object waiting, and why.
    pub(super) fn unready_dependency(&self, key: &ObjectKey) -> Option<(&ResourceId, Trouble)> {
        worst_dependency(&self.program.depends_on, |id| {
            let handle = self
                .engine
                .index
                .directory
                .get(id)
                .filter(|_| self.dependency_problem.is_none())?;
            Some(
                handle
                    .outlook
                    .load()
                    .trouble(self.cluster.place_of(&key.namespace)),
            )
        })
    }
}
