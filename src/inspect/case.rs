//! One resource and one object: asks `decide` for each step, and takes it on a copy.

use std::{collections::HashSet, sync::Arc};

use serde_json::Value;

use super::{
    Depth, Secrecy, World, diff, fields,
    holds::Hold,
    inputs::Account,
    objects::{Objects, observe},
    outcome::{Action, Assessment, Effect, Finding, Obstacle},
};
use crate::{
    model::{
        Failure, ObjectKey,
        marks::{self, Owner},
        observed::Observed,
    },
    plan::{
        decide::{Fate, Memory, Seen, Situation, Step, decide},
        fate::{Leftover, Progress},
        rivalry::Want,
        wanted::Wanted,
    },
};

pub struct Case {
    pub key: ObjectKey,
    pub wanted: Vec<Wanted>,
    /// The tokens of items with random content, of which the controller's own render stands.
    pub any_render_will_do: Vec<u64>,
    pub memory: Memory,
    pub released: Vec<u64>,
    pub rivals: Vec<Want>,
    pub effects: Vec<Effect>,
    pub obstacle: Option<Obstacle>,
    /// Whether what other objects or resources do may give it another step.
    pub open: bool,
}

/// What the cases of one resource share.
pub struct Scene<'a> {
    pub world: &'a World<'a>,
    pub objects: &'a Objects,
    pub assessment: &'a Assessment,
    pub account: &'a Account,
    pub progress: &'a dyn Progress,
    /// The resources whose generators read a Secret, now or before.
    pub secret_owners: &'a HashSet<Owner>,
    pub depth: Depth,
}

/// The object while its steps are taken.
pub(super) struct Draft {
    pub observed: Option<Arc<Observed>>,
    /// `None` until a step needs more than the metadata. Null if there is no object.
    object: Option<Value>,
    /// Whether the cluster has it like this, so that a dry run tells the truth.
    pub real: bool,
}

impl Case {
    pub fn new(key: ObjectKey) -> Self {
        Self {
            key,
            wanted: Vec::new(),
            any_render_will_do: Vec::new(),
            memory: Memory::Nothing,
            released: Vec::new(),
            rivals: Vec::new(),
            effects: Vec::new(),
            obstacle: None,
            open: true,
        }
    }

    pub fn into_finding(mut self, world: &World) -> Finding {
        if let Some(heir) = self
            .rivals
            .first()
            .filter(|_| self.open && self.wanted.is_empty() && self.effects.is_empty())
        {
            let why = Failure::new(format_args!(
                "it is kept for {}, which wants it",
                heir.rank.id
            ));
            self.obstacle.get_or_insert(Obstacle::Kept(why));
        }
        let tenant = self.wanted.first().map(|wanted| &wanted.item.tenant);
        Finding {
            tenant: tenant
                .or(world.cluster.tenant_of(&self.key.namespace))
                .cloned()
                .unwrap_or_default(),
            wanted: !self.wanted.is_empty(),
            digests: self
                .wanted
                .iter()
                .map(|wanted| wanted.item.content.digest)
                .collect(),
            key: self.key,
            effects: self.effects,
            obstacle: self.obstacle,
        }
    }

    /// Takes every step that can be taken. With a `hold`, the first write is reported as held up.
    pub async fn advance(&mut self, scene: &Scene<'_>, hold: Option<Hold>) -> anyhow::Result<()> {
        let object = scene.objects.imagined(&self.key);
        let mut draft = Draft {
            observed: scene.objects.observed(&self.key),
            real: object.is_none(),
            object,
        };
        self.trust_digests(scene, &mut draft).await?;
        let secrecy = self.secrecy(scene, draft.observed.as_deref());
        let mut first: Option<(Action, Value)> = None;
        self.open = false;
        self.obstacle
            .take_if(|obstacle| matches!(obstacle, Obstacle::Kept(_)));
        let parts = draft
            .observed
            .as_ref()
            .map_or(0, |observed| observed.parts.len());
        let blocked = matches!(hold, Some(Hold::Dependency(Obstacle::Held(_))));
        // Each item can conflict once and apply once, and each part be withdrawn once.
        for _ in 0..2 * self.wanted.len() + parts + 4 {
            let step = self.decide(scene, &draft, blocked);
            let Some(action) = self.action_of(&step, scene, &draft) else {
                if matches!(step, Step::Refuse { .. }) {
                    continue;
                }
                break;
            };
            let evicts = |observed: &Arc<Observed>| {
                step.evicts(
                    &scene.assessment.program,
                    &scene.world.cluster,
                    &self.key,
                    observed,
                )
            };
            let hold = match &hold {
                Some(Hold::Dependency(_)) if draft.observed.as_ref().is_some_and(evicts) => None,
                hold => hold.as_ref().map(|hold| hold.obstacle().clone()),
            };
            if let Some(hold) = hold.clone().filter(|_| self.obstacle.is_none()) {
                self.obstacle = Some(hold);
            }
            if matches!(hold, Some(Obstacle::Held(_))) {
                break;
            }
            if scene.depth == Depth::Glance {
                self.effects.push(Effect {
                    action,
                    diff: Arc::default(),
                });
                break;
            }
            let before = match action {
                Action::Delete => Value::Null,
                _ => draft.whole(scene, &self.key).await?.clone(),
            };
            let Some((action, after)) = self.take(step, action, &before, scene, &draft).await
            else {
                continue;
            };
            draft = Draft {
                observed: observe(&after),
                object: Some(after),
                real: false,
            };
            self.acknowledge(scene, &draft);
            first = Some(match first {
                // It makes way for another tenant's object of the same name.
                Some((Action::Delete, _)) => (Action::Replace, Value::Null),
                Some((earlier, before)) if action != Action::Delete => (earlier, before),
                _ => (action, before),
            });
        }
        if let Some(((action, before), after)) = first.zip(draft.object) {
            let diff = scene
                .objects
                .share(&diff::between(&before, &after, secrecy));
            self.effects.push(Effect { action, diff });
            self.open |= !self.rivals.is_empty();
            if self.open
                || draft
                    .observed
                    .is_some_and(|observed| observed.claims.len() > 1)
                || self.wanted.is_empty()
            {
                scene.objects.imagine(&self.key, &after);
            }
        }
        Ok(())
    }

    fn decide(&self, scene: &Scene, draft: &Draft, blocked: bool) -> Step {
        let Assessment {
            program, resource, ..
        } = scene.assessment;
        let leftover = Leftover {
            program,
            cluster: &scene.world.cluster,
            key: &self.key,
            deleting: resource.deleting,
            released: &self.released,
            // The outcome is what counts here, and a grace only delays it.
            in_grace: false,
        };
        decide(&Situation {
            program,
            key: &self.key,
            wanted: &self.wanted,
            seen: &draft.observed.clone().map_or(Seen::Absent, Seen::Present),
            memory: self.memory,
            rivals: &self.rivals,
            settled: true,
            blocked,
            prune: program.prune && !resource.orphaning(),
            deleting: resource.deleting,
            capsule_owners: scene.world.capsule_owners.as_ref(),
            fate: &|part| leftover.fate(part, scene.progress),
            keeps_source: &|part, item| leftover.keeps_source(part, item, scene.progress),
        })
    }

    /// What a step would do to the object. A step that writes nothing is recorded instead.
    fn action_of(&mut self, step: &Step, scene: &Scene, draft: &Draft) -> Option<Action> {
        let id = &scene.assessment.program.id;
        match step {
            Step::Apply { created, .. } => {
                return Some(match &draft.observed {
                    None => Action::Create,
                    Some(observed) if !created && observed.claim_of(id).is_none() => Action::Adopt,
                    Some(_) => Action::Update,
                });
            }
            Step::TakeOver { .. } if self.wanted.is_empty() => return Some(Action::Disown),
            Step::TakeOver { .. } => return Some(Action::Update),
            Step::Withdraw { .. } => return Some(Action::Withdraw),
            Step::Delete => return Some(Action::Delete),
            Step::Disown => return Some(Action::Disown),
            Step::Refuse { item, failure, .. } => self.refuse(*item, failure.clone()),
            Step::KeepFor(failure) => self.obstacle = Some(Obstacle::Kept(failure.clone())),
            Step::Keep(Fate::StandsIn | Fate::Held) => {
                let why = Failure::new("what should take its place cannot be rendered or applied");
                self.obstacle.get_or_insert(Obstacle::Kept(why));
            }
            Step::Keep(_) | Step::AwaitRival | Step::AwaitPlans => self.open = true,
            Step::Rest | Step::Forget | Step::Read => {}
        }
        None
    }

    pub(super) fn refuse(&mut self, item: usize, failure: Failure) {
        self.wanted[item].resting = true;
        self.obstacle = Some(Obstacle::Refused(failure));
    }

    /// An item that was applied stays acknowledged while it keeps its fields.
    fn acknowledge(&mut self, scene: &Scene, draft: &Draft) {
        for wanted in self
            .wanted
            .iter_mut()
            .filter(|wanted| wanted.acknowledged.is_some())
        {
            let observed = draft.observed.as_ref();
            wanted.acknowledged =
                observed.map(|observed| wanted.fingerprint(&scene.assessment.program, observed));
        }
    }

    /// The controller learns from its own apply how the server records keyed lists and atomic maps.
    /// Here the digest has to do, except for the kinds whose content can simply be compared.
    async fn trust_digests(&mut self, scene: &Scene<'_>, draft: &mut Draft) -> anyhow::Result<()> {
        let Some(observed) = draft
            .observed
            .clone()
            .filter(|observed| observed.managed_label)
        else {
            return Ok(());
        };
        let program = &scene.assessment.program;
        let Some(claim) = observed.claim_of(&program.id) else {
            return Ok(());
        };
        let comparable = self.key.group_kind.is_secret() || self.key.group_kind.is("", "ConfigMap");
        for wanted in &mut self.wanted {
            let digest = observed
                .part(wanted.item.token)
                .and_then(|part| part.digest);
            let random = digest.is_some() && self.any_render_will_do.contains(&wanted.item.token);
            let current = random || digest == Some(wanted.item.content.digest);
            if !current || wanted.is_intact(program, &observed) {
                continue;
            }
            if random
                || !comparable
                || fields::contains(
                    draft.whole(scene, &self.key).await?,
                    &diff::body(program, &wanted.item, claim.created),
                )
            {
                wanted.acknowledged = Some(wanted.fingerprint(program, &observed));
            }
        }
        Ok(())
    }

    /// A diff shows what others, and earlier versions, put into the object as well.
    fn secrecy(&self, scene: &Scene, observed: Option<&Observed>) -> Secrecy {
        let mut parts = observed.iter().flat_map(|observed| &observed.parts);
        let there = if parts.any(|part| {
            scene.secret_owners.contains(&part.owner) && marks::is_generated(&part.manager)
        }) {
            Secrecy::Everything
        } else if self.key.group_kind.is_secret() {
            Secrecy::Values
        } else {
            Secrecy::Open
        };
        let wanted = self
            .wanted
            .iter()
            .map(|wanted| Secrecy::of(&wanted.item, scene.assessment));
        wanted.fold(there, Secrecy::max)
    }
}

impl Draft {
    async fn whole(&mut self, scene: &Scene<'_>, key: &ObjectKey) -> anyhow::Result<&Value> {
        let object = match self.object.take() {
            Some(object) => object,
            None if self.observed.is_none() => Value::Null,
            None => scene.objects.read(scene.world, key).await?,
        };
        Ok(self.object.insert(object))
    }
}
