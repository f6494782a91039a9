//! Stands in for a worker: takes one step as a dry run, or on a copy of the object.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    Depth,
    case::{Case, Draft, Scene},
    diff, fields,
    outcome::Action,
};
use crate::{
    client::{ApiError, Call},
    model::{Failure, FailureKind, observed::Observed},
    plan::{
        Item,
        decide::{Memory, Step},
        rivalry::Conflict,
        wanted::is_replaceable,
    },
    worker::patches,
};

/// Ends the name of the admission policy that keeps everyone but the controller from changing replicas.
const GUARD: &str = "-replicas'";

enum Applied {
    Done(Value),
    Replaced(Value),
    Conflicts(Vec<(String, String)>),
    Refused(Failure),
}

impl Case {
    /// The object after the step. `None` if the step did not get through.
    pub(super) async fn take(
        &mut self,
        step: Step,
        action: Action,
        before: &Value,
        scene: &Scene<'_>,
        draft: &Draft,
    ) -> Option<(Action, Value)> {
        let program = &scene.assessment.program;
        let patched = |metadata: Value| {
            let mut object = before.clone();
            fields::merge(&mut object, &json!({"metadata": metadata}));
            object
        };
        let after = match step {
            Step::Apply {
                item,
                force,
                created,
                ..
            } => {
                let applied = self
                    .apply(
                        &self.wanted[item].item,
                        force,
                        created,
                        before,
                        scene,
                        draft,
                    )
                    .await;
                let (action, after) = match applied {
                    Applied::Done(after) => (action, after),
                    Applied::Replaced(after) => (Action::Replace, after),
                    Applied::Conflicts(fields) => {
                        let version = draft
                            .observed
                            .as_ref()
                            .map_or(0, |observed| observed.version);
                        self.wanted[item].conflict = Some(Box::new(Conflict { version, fields }));
                        return None;
                    }
                    Applied::Refused(failure) => {
                        self.refuse(item, failure);
                        return None;
                    }
                };
                // `acknowledge` fills it in, once the object is observed again.
                self.wanted[item].acknowledged = Some(0);
                self.wanted[item].conflict = None;
                return Some((action, after));
            }
            Step::TakeOver { manager } => patches::take_over(before, manager.as_deref())
                .map_or_else(|| before.clone(), patched),
            Step::Withdraw { manager } => fields::withdraw(before, &manager),
            Step::Disown => {
                self.memory = Memory::Nothing;
                patched(patches::disown(draft.observed.as_ref()?, &program.id))
            }
            _ => Value::Null,
        };
        Some((action, after))
    }

    /// By a dry run where the server can tell, and else on the copy.
    async fn apply(
        &self,
        item: &Item,
        force: bool,
        created: bool,
        before: &Value,
        scene: &Scene<'_>,
        draft: &Draft,
    ) -> Applied {
        let program = &scene.assessment.program;
        let (manager, body) = (
            item.manager(program.owner),
            diff::body(program, item, created),
        );
        let imagined = |before: &Value, force| {
            fields::apply(before, &manager, &body, force)
                .map_or_else(Applied::Conflicts, Applied::Done)
        };
        let served = matches!(
            scene.objects.kinds.get(&self.key.group_kind),
            Some((_, true))
        );
        let Some(connection) = scene
            .world
            .connection
            .filter(|_| scene.depth == Depth::DryRun && draft.real && served)
        else {
            return imagined(before, force);
        };
        let account = scene
            .account
            .clone()
            .or_else(|| scene.world.controller.clone());
        let call = Call::apply(
            &item.content.kind,
            &self.key.namespace,
            &self.key.name,
            &manager,
            crate::plan::json(&body).into(),
        )
        .with("force", if force { "true" } else { "" })
        .with("dryRun", "All");
        let reply = connection.api.acting_as(account.clone()).send(call).await;
        let error = match reply
            .and_then(|after| serde_json::from_str(&after).map_err(ApiError::unreadable))
        {
            // What the server allocates to each new object would make equal changes differ.
            Ok(_) if before.is_null() => return imagined(before, force),
            Ok(after) => return Applied::Done(after),
            Err(error) => error,
        };
        let failure = error.failure(item.content.secret);
        let replaceable = |observed: &Arc<Observed>| {
            self.rivals.is_empty() && is_replaceable(program, &self.wanted, item, observed)
        };
        if !error.conflicts().is_empty() {
            Applied::Conflicts(error.conflicts())
        } else if error.is_immutable() && draft.observed.as_ref().is_some_and(replaceable) {
            Applied::Replaced(
                fields::apply(&Value::Null, &manager, &body, true).unwrap_or_default(),
            )
        } else if error.is_namespace_closed() || scene.world.discounts(&failure, &account) {
            imagined(before, force)
        } else if account.is_none()
            && (failure.kind == FailureKind::Forbidden || failure.message.contains(GUARD))
        {
            scene.world.note(
                "you may not write these replicas yourself, so the server has not checked them",
            );
            imagined(before, force)
        } else {
            Applied::Refused(failure)
        }
    }
}
