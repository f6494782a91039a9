//! Runs a generator that has random functions, so that each value is made once.

use std::sync::Arc;

use replicator_templates::template::{Choice, Chooser};
use serde_json::Value;

use super::Render;
use crate::{
    model::{
        Failure, Name, ObjectKey, Reason, Selector, TypeName, Version, is_dns_label, quick_hash,
    },
    plan::{
        Condition, Inputs,
        block::Block,
        generator::{Output, Run},
        random::{
            fields::{self, Field},
            probes::{Probes, Renderer},
            values::Values,
        },
        source::{Query, Selection},
        stop::Stop,
        target::is_forecast,
    },
};

/// One document of a generator's output.
pub(super) struct Made {
    pub object: Result<Value, Failure>,
    pub random: bool,
}

/// What the cluster has under the name of an object that holds random output.
struct Live {
    key: ObjectKey,
    version: Option<Version>,
    object: Option<Value>,
    is_own: bool,
}

impl Renderer for (&Run<'_>, &dyn Inputs) {
    fn output(&self, choose: &Chooser) -> Result<Output, Stop> {
        self.0.render(self.1, choose)
    }

    fn may_go_on(&self) -> Result<(), Stop> {
        self.1.may_go_on(0).then_some(()).ok_or(Stop::Pending)
    }
}

impl Render<'_> {
    pub(super) fn make_once(&mut self, block: &Block, run: &mut Run) -> Result<Vec<Made>, Stop> {
        let probes = Probes::take(&(&*run, &*self.inputs), &run.generator.path)?;
        let objects = match &block.policy.condition {
            // Only the names count, and nothing is written.
            _ if is_forecast(&self.target.name) => probes.base.objects.clone(),
            None => self.keep_values(block, run, &probes)?,
            Some(condition) => match self.unchanged(condition, run, &probes)? {
                Some(objects) => objects,
                None => {
                    let output = run.render(self.inputs, &|_, _| Choice::default())?;
                    output.objects.into_iter().map(Ok).collect()
                }
            },
        };
        let made = objects.into_iter().enumerate().map(|(at, object)| Made {
            object,
            random: probes.is_random(at),
        });
        Ok(made.collect())
    }

    fn keep_values(
        &mut self,
        block: &Block,
        run: &mut Run,
        probes: &Probes,
    ) -> Result<Vec<Result<Value, Failure>>, Stop> {
        let lives = self.read_live(run, probes)?;
        let fields =
            fields_of(probes, &lives).map_err(|failure| failure.within(&run.generator.path))?;
        let values = self.values_of(run, probes, &lives, &fields)?;
        if block.is_volatile() {
            // A field that is worked out anew may hold the time, and must not count as an input.
            let drawn = fields.iter().zip(&values).filter(|(field, value)| {
                field.random && (field.live.is_none() || field.live == **value)
            });
            let drawn: Vec<_> = drawn.map(|(_, value)| value).collect();
            self.plan.input_hash = quick_hash((self.plan.input_hash, drawn));
        }
        self.note_read_back(lives);
        Ok(filled(probes, &fields, values))
    }

    fn values_of(
        &mut self,
        run: &Run,
        probes: &Probes,
        lives: &[Option<Live>],
        fields: &[Field],
    ) -> Result<Vec<Option<Value>>, Stop> {
        if fields
            .iter()
            .all(|field| field.live.is_some() && !field.salted)
        {
            return Ok(fields.iter().map(|field| field.live.clone()).collect());
        }
        let live = |object: usize| lives[object].as_ref();
        let places = fields.iter().map(|field| {
            let key = live(field.object).map(|live| &live.key);
            (key, &field.pointer, field.of(&probes.base))
        });
        let namespace = self
            .target
            .namespace
            .as_ref()
            .map(|namespace| &namespace.uid);
        let recipe = quick_hash((&self.target.tenant.name, namespace, Vec::from_iter(places)));
        let draft = match self.drafts.find(recipe, fields) {
            Some(draft) => draft,
            None => {
                let values = Values {
                    renderer: &(run, &*self.inputs),
                    is_own: &|object| live(object).is_some_and(|live| live.is_own),
                    probes,
                    fields,
                };
                let values = values.settle()?;
                if values.contains(&None) {
                    return Ok(values);
                }
                self.drafts
                    .add(recipe, fields, values.into_iter().flatten().collect())
            }
        };
        self.plan.drafts.push(Arc::clone(&draft));
        Ok(draft.values.iter().cloned().map(Some).collect())
    }

    /// The objects with the values that they have, if those are costly to make and the condition
    /// lets none of them be written.
    fn unchanged(
        &mut self,
        condition: &Condition,
        run: &mut Run,
        probes: &Probes,
    ) -> Result<Option<Vec<Result<Value, Failure>>>, Stop> {
        let is_costly = probes.base.draws.iter().any(|draw| draw.nature.costly);
        if !is_costly || !condition.reads_only_content() {
            return Ok(None);
        }
        let lives = match self.read_live(run, probes) {
            Err(Stop::Failed(_)) => return Ok(None),
            lives => lives?,
        };
        let is_skipped = |live: &Live| {
            let holds = |object| condition.holds(object, jiff::Timestamp::UNIX_EPOCH, true);
            live.object
                .as_ref()
                .is_some_and(|object| holds(object) == Ok(false))
        };
        let fields = lives
            .iter()
            .flatten()
            .all(is_skipped)
            .then(|| fields_of(probes, &lives));
        let is_whole = |fields: &Vec<Field>| fields.iter().all(|field| field.live.is_some());
        let Some(fields) = fields.and_then(Result::ok).filter(is_whole) else {
            return Ok(None);
        };
        let values: Vec<_> = fields.iter().map(|field| field.live.clone()).collect();
        self.plan.input_hash = quick_hash((self.plan.input_hash, &values));
        self.note_read_back(lives);
        Ok(Some(filled(probes, &fields, values)))
    }

    fn note_read_back(&mut self, lives: Vec<Option<Live>>) {
        let read = lives.into_iter().flatten();
        self.plan
            .read_back
            .extend(read.map(|live| (live.key, live.version)));
    }

    /// By the position of each object. `None` for one that holds nothing random, or cannot exist.
    fn read_live(&mut self, run: &mut Run, probes: &Probes) -> Result<Vec<Option<Live>>, Stop> {
        // All are asked for before any is waited for.
        let lives: Vec<_> = (0..probes.base.objects.len())
            .map(|at| match probes.valid(at) {
                Ok(object)
                    if probes
                        .others()
                        .any(|other| other.objects[at].as_ref() != Ok(object)) =>
                {
                    self.read_one(run, object)
                }
                _ => Ok(None),
            })
            .collect();
        let lives = lives.into_iter().collect::<Result<_, _>>();
        // A costly value would be lost with the plan.
        if self.pending {
            Err(Stop::Pending)
        } else {
            lives
        }
    }

    fn read_one(&mut self, run: &mut Run, object: &Value) -> Result<Option<Live>, Stop> {
        let text = |pointer| {
            object
                .pointer(pointer)
                .and_then(Value::as_str)
                .unwrap_or_default()
        };
        let (name, is_global) = (Name::from(text("/metadata/name")), self.spec.id.is_global());
        let kind = match self.kind(
            &TypeName::new(text("/apiVersion"), text("/kind")),
            is_global,
        ) {
            Err(Stop::Failed(failure))
                if matches!(failure.reason, Reason::UnknownKind | Reason::InvalidObject) =>
            {
                return Ok(None);
            }
            kind => kind?,
        };
        let namespace = match &self.target.namespace {
            _ if !kind.namespaced => Name::default(),
            Some(namespace) => namespace.name.clone(),
            None if !is_dns_label(text("/metadata/namespace")) => return Ok(None),
            None => text("/metadata/namespace").into(),
        };
        let exact = Selection {
            kind: kind.clone(),
            namespace: namespace.clone(),
            name: Some(name.clone()),
            selector: Selector::default(),
        };
        // One watch serves all targets, unless a tenant would make us hold a whole kind of the
        // whole cluster.
        let is_fixed = |text: &str| run.generator.template.mentions(text);
        let in_one_namespace = match self.target.namespace {
            None => is_fixed(&namespace),
            Some(_) => !is_global && !is_fixed(&name),
        };
        let watched = Selection {
            namespace: if in_one_namespace {
                namespace.clone()
            } else {
                Name::default()
            },
            name: is_fixed(&name).then(|| name.clone()),
            ..exact.clone()
        };
        self.plan.reads_sources = true;
        let found = self.find(&Query { exact, watched });
        let found = found.map_err(|stop| match stop {
            Stop::Failed(failure) => failure
                .within("cannot tell whether a random value is stored")
                .into(),
            pending => pending,
        })?;
        let found = found.first();
        run.secret |= kind.group_kind.is_secret();
        run.held += found.map_or(0, |source| source.value_bytes());
        if !self.inputs.may_go_on(run.held) {
            return Err(Stop::Pending);
        }
        Ok(Some(Live {
            key: ObjectKey {
                namespace,
                group_kind: kind.group_kind.clone(),
                name,
            },
            version: found.map(|source| source.version.clone()),
            object: found.map(|source| source.value()).transpose()?,
            is_own: found.is_some_and(|source| source.is_created_by(&self.spec.id)),
        }))
    }
}

fn fields_of(probes: &Probes, lives: &[Option<Live>]) -> Result<Vec<Field>, Failure> {
    let mut all = Vec::new();
    for (at, live) in lives
        .iter()
        .enumerate()
        .filter(|(at, _)| probes.valid(*at).is_ok())
    {
        let live = live.as_ref().and_then(|live| live.object.as_ref());
        let found = fields::find(probes, at, live);
        all.extend(found.map_err(|failure| failure.within(format_args!("document {at}")))?);
    }
    Ok(all)
}

/// The objects with a value in place of each stand-in. One that lacks a value fails.
fn filled(
    probes: &Probes,
    fields: &[Field],
    values: Vec<Option<Value>>,
) -> Vec<Result<Value, Failure>> {
    let objects =
        (0..probes.base.objects.len()).map(|at| probes.valid(at).cloned().map_err(Failure::clone));
    let mut objects: Vec<_> = objects.collect();
    for (field, value) in fields.iter().zip(values) {
        let Ok(object) = &mut objects[field.object] else {
            continue;
        };
        match object.pointer_mut(&field.pointer).zip(value) {
            Some((place, value)) => *place = value,
            None => objects[field.object] = Err(disagreement(probes, fields, field)),
        }
    }
    objects
}

fn disagreement(probes: &Probes, fields: &[Field], open: &Field) -> Failure {
    let name = |field: &Field| {
        let object = probes.valid(field.object).unwrap_or(&Value::Null);
        let [kind, name] = [&object["kind"], &object["metadata"]["name"]]
            .map(|text| text.as_str().unwrap_or_default());
        format!("{} of {kind} {name}", fields::path(&field.pointer))
    };
    let stored = fields
        .iter()
        .filter(|field| field.random && field.live.is_some() && !std::ptr::eq(*field, open));
    let stored: Vec<_> = stored.take(4).map(name).collect();
    Failure::new(
        Reason::TemplateFailed,
        format_args!(
            "{} must agree with a stored random value that cannot be read back, or is in an object \
            that this resource did not create; restore it, or remove the others to make all anew: {}",
            name(open),
            stored.join(", ")
        ),
    )
}
