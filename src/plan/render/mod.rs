//! Renders one target of a program into the items that it wants.

mod copies;

use std::{collections::BTreeMap, fmt::Display, sync::Arc};

use serde_json::Value;

use self::copies::Candidate;
use super::{
    Inputs, Lookup, Planner, StripKeys, TargetPlan,
    block::{Block, RawBody},
    blueprint::Blueprint,
    generator,
    item::{COPY_ORIGIN, Contents, Copied, Finish, Item},
    limits,
    placeholders::Placeholders,
    program::{Program, Target},
    reference::{EmptyNamespace, Reference, unread},
    source::Sources,
};
use crate::model::{
    Failure, FailureKind, GroupKind, Kind, Labels, Name, ObjectKey, TypeName,
    cluster::{Cluster, Member},
    marks::{self, Manager},
    quick_hash,
};

/// `None` while an input is pending.
pub(super) fn render(
    planner: &mut Planner,
    target: &Target,
    inputs: &mut dyn Inputs,
) -> Option<TargetPlan> {
    let program = planner.program;
    let mut render = Render {
        program,
        cluster: planner.cluster,
        strip_keys: planner.strip_keys,
        contents: planner.contents,
        inputs,
        placeholders: Placeholders {
            tenant: &target.tenant.name,
            namespace: target
                .namespace
                .as_ref()
                .map_or("", |namespace| &namespace.name),
        },
        target,
        plan: TargetPlan::empty(target.clone()),
        copies: BTreeMap::new(),
        bytes: 0,
        runaway_blocks: Vec::new(),
        pending: false,
    };
    if program.is_volatile() {
        render.plan.fingerprint = fingerprint_of(program, target);
    }
    program
        .blocks
        .iter()
        .filter(|block| block.reaches(target))
        .for_each(|block| render.block(block));
    render.finish()
}

/// The inputs of a target apart from its sources. If our own write to its Tenant or namespace
/// counted as one, a random template would never stop.
fn fingerprint_of(program: &Program, target: &Target) -> u64 {
    let claim = marks::claim_key(&program.id);
    let members = [Some(&target.tenant), target.namespace.as_ref()].map(|member| {
        member.map(|member| match member.json.contains(&claim) {
            true => &member.uid,
            false => &member.json,
        })
    });
    let reached: Vec<_> = (program.blocks.iter())
        .map(|block| block.reaches(target))
        .collect();
    quick_hash((program.generation, members, reached))
}

struct Render<'a> {
    program: &'a Program,
    cluster: &'a Cluster,
    strip_keys: &'a StripKeys,
    contents: &'a mut Contents,
    inputs: &'a mut dyn Inputs,
    target: &'a Target,
    placeholders: Placeholders<'a>,
    plan: TargetPlan,
    /// Every source that would give an object, in the order of the spec.
    copies: BTreeMap<(Arc<GroupKind>, Name), Vec<Candidate<'a>>>,
    bytes: usize,
    runaway_blocks: Vec<u64>,
    pending: bool,
}

/// Why a part of a block gave nothing.
enum Stop {
    Pending,
    Failed(Failure),
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl<T> Lookup<T> {
    fn or_stop(self) -> Result<T, Stop> {
        match self {
            Self::Ready(value) => Ok(value),
            Self::Pending => Err(Stop::Pending),
            Self::Failed(failure) => Err(failure.into()),
        }
    }
}

impl<'a> Render<'a> {
    fn block(&mut self, block: &'a Block) {
        if block.broken {
            self.plan.incomplete.push((block.fingerprint, true));
        }
        for reference in &block.unusable_copies {
            self.plan.unread.push(unread(reference, self.placeholders));
        }
        if block.namespace_selector.is_none() {
            return;
        }
        for reference in &block.copies {
            let gathered = self.gather(block, reference);
            if gathered.is_err() {
                let known = matches!(self.inputs.kind(&reference.type_name), Lookup::Ready(_));
                let unread = reference.unread(self.placeholders, known);
                self.plan.unread.push(unread);
            }
            self.note(block, Some(&reference.path), gathered);
        }
        let finish = self.finish_of(block);
        for item in &block.raw_items {
            let added = match &item.body {
                RawBody::Fixed(blueprint) => {
                    self.add_written(block, &item.origin, blueprint, &finish)
                }
                RawBody::WithPlaceholders(object) => self.add_value(
                    block,
                    &item.origin,
                    self.placeholders.fill_value(object),
                    &finish,
                ),
            };
            self.note(block, Some(&item.path), added);
        }
        self.generate(block, finish);
    }

    fn generate(&mut self, block: &'a Block, mut finish: Finish) {
        let mut context: BTreeMap<&str, Value> = BTreeMap::new();
        let mut complete = true;
        for (key, reference) in &block.context {
            finish.secret |= reference.type_name.group_kind().is_secret();
            let loaded = self.context(reference).map(|objects| {
                if !objects.is_empty() {
                    context.insert(key, objects.into());
                }
            });
            complete &= loaded.is_ok();
            self.note(block, Some(&reference.path), loaded);
        }
        if !complete || self.pending || block.generators.is_empty() {
            return;
        }
        let namespace = self
            .target
            .namespace
            .as_deref()
            .map(generator::namespace_data);
        let mut data: BTreeMap<&str, &Value> = context
            .iter()
            .map(|(key, objects)| (*key, objects))
            .collect();
        data.insert("tenant", generator::tenant_data(&self.target.tenant));
        data.extend(namespace.iter().map(|namespace| ("namespace", namespace)));
        let data: Vec<_> = data.into_iter().collect();
        for generator in &block.generators {
            let objects = generator
                .render(&data, finish.secret)
                .unwrap_or_else(|failure| {
                    self.note(block, None, Err(failure.into()));
                    Vec::new()
                });
            for (document, object) in objects.into_iter().enumerate() {
                let origin =
                    format!("{}/generator-{}-{document}", block.index, generator.index).into();
                let added = self.add_value(block, &origin, object, &finish);
                self.note(
                    block,
                    Some(&format_args!("{}, document {document}", generator.path)),
                    added,
                );
            }
        }
    }

    fn note(&mut self, block: &Block, path: Option<&dyn Display>, result: Result<(), Stop>) {
        match result {
            Ok(()) => {}
            Err(Stop::Pending) => self.pending = true,
            Err(Stop::Failed(failure)) => {
                self.plan
                    .incomplete
                    .push((block.fingerprint, !block.copies.is_empty()));
                self.plan.incomplete.dedup();
                if failure.kind == FailureKind::Limit
                    && !self.runaway_blocks.contains(&block.fingerprint)
                {
                    self.runaway_blocks.push(block.fingerprint);
                }
                // Enough to act on, without one for each of a thousand documents.
                if self.plan.failures.len() < 10 {
                    let located = path.map(|path| {
                        Failure::new(format_args!("{failure} ({path})")).of_kind(failure.kind)
                    });
                    self.plan.failures.push(located.unwrap_or(failure));
                }
            }
        }
    }

    fn finish_of(&self, block: &Block) -> Finish {
        let fill = |map: &Labels| {
            map.iter()
                .map(|(key, value)| {
                    (
                        self.placeholders.fill(key).into(),
                        self.placeholders.fill(value).into(),
                    )
                })
                .collect()
        };
        Finish {
            labels: fill(&block.additional_metadata.labels),
            annotations: fill(&block.additional_metadata.annotations),
            secret: false,
        }
    }

    fn kind(&mut self, name: &TypeName, cluster_scoped_allowed: bool) -> Result<Arc<Kind>, Stop> {
        let kind = self.inputs.kind(name).or_stop()?;
        if !kind.namespaced && !cluster_scoped_allowed {
            return Err(
                Failure::new(format_args!("cluster-scoped kind {name} is not allowed")).into(),
            );
        }
        Ok(kind)
    }

    fn read(
        &mut self,
        reference: &Reference,
        kind: Arc<Kind>,
        empty: EmptyNamespace,
    ) -> Result<Sources, Stop> {
        let mut query = reference.query(kind, self.placeholders, empty)?;
        // A tenant must not make us hold a whole kind of the whole cluster.
        if !self.program.id.is_global() && query.watched.name.is_none() {
            query.watched.namespace = query.exact.namespace.clone();
        }
        let namespace = &query.exact.namespace;
        if !self.program.id.is_global() {
            self.inputs.consults(namespace);
            let inside = |namespace: &Arc<Member>| {
                namespace.tenant.as_ref() == Some(&self.target.tenant.name)
                    && namespace.other_owner.is_none()
            };
            if !self.cluster.namespace(namespace).is_some_and(inside) {
                return Err(Failure::new(format_args!("cross-namespace selection is not allowed: {namespace} is not a namespace of this tenant")).into());
            }
        }
        self.plan.reads_sources = true;
        let sources = self.inputs.objects(&query).or_stop()?;
        // If its own write, or another's that reads it, counted as a changed input, a random
        // template would never stop.
        self.plan.fingerprint = sources
            .iter()
            .filter(|source| !source.is_generated && source.claim_of(&self.program.id).is_none())
            .fold(quick_hash(self.plan.fingerprint), |hash, source| {
                quick_hash((hash, source.digest))
            });
        match &query.exact.name {
            Some(name) if sources.is_empty() && !reference.optional => {
                let place = if namespace.is_empty() {
                    String::new()
                } else {
                    format!(" in namespace {namespace}")
                };
                Err(Failure::new(format_args!(
                    "failed to get {}/{name}: not found{place}",
                    reference.type_name.kind
                ))
                .into())
            }
            _ => Ok(sources),
        }
    }

    fn context(&mut self, reference: &Reference) -> Result<Vec<Value>, Stop> {
        let kind = self.kind(&reference.type_name, self.program.id.is_global())?;
        let empty = if self.target.namespace.is_some() {
            EmptyNamespace::Target
        } else {
            EmptyNamespace::All
        };
        let sources = self.read(reference, kind, empty)?;
        // Our own output as input would make each write cause another.
        let others = sources.iter().filter(|source| {
            !source
                .claim_of(&self.program.id)
                .is_some_and(|claim| claim.created)
        });
        Ok(others
            .map(|source| source.value())
            .collect::<Result<_, _>>()?)
    }

    fn add_value(
        &mut self,
        block: &Block,
        origin: &Name,
        object: Value,
        finish: &Finish,
    ) -> Result<(), Stop> {
        self.add_written(block, origin, &Blueprint::new(object)?, finish)
    }

    fn add_written(
        &mut self,
        block: &Block,
        origin: &Name,
        blueprint: &Blueprint,
        finish: &Finish,
    ) -> Result<(), Stop> {
        let kind = self.kind(&blueprint.type_name, self.program.id.is_global())?;
        self.add(block, origin, &kind, blueprint, finish, None)
    }

    fn add(
        &mut self,
        block: &Block,
        origin: &Name,
        kind: &Arc<Kind>,
        blueprint: &Blueprint,
        finish: &Finish,
        copied: Option<Copied>,
    ) -> Result<(), Stop> {
        let place = match &self.target.namespace {
            Some(namespace) => namespace.name.clone(),
            None if !kind.namespaced => Name::default(),
            None if blueprint.namespace.is_empty() => {
                return Err(Failure::new(format_args!(
                    "{} {} needs metadata.namespace in scope {:?}",
                    kind.name.kind, blueprint.name, self.program.scope
                ))
                .into());
            }
            None => blueprint.namespace.clone(),
        };
        let namespace = if kind.namespaced {
            place.clone()
        } else {
            Name::default()
        };
        if kind.namespaced && self.target.namespace.is_none() {
            self.inputs.consults(&namespace);
            if self.cluster.open_namespace(&namespace).is_none() {
                self.wait_for(&namespace);
                return Ok(());
            }
        }
        if kind.group_kind.is("", "Namespace") {
            self.inputs.consults(&blueprint.name);
            if self
                .cluster
                .namespace(&blueprint.name)
                .is_some_and(|namespace| namespace.terminating)
            {
                self.wait_for(&blueprint.name);
                return Ok(());
            }
        }
        if self.plan.items.len() >= limits::OBJECTS_PER_TARGET {
            return Err(limits::too_many_objects().into());
        }
        let content = self.contents.finish(kind, blueprint, finish, copied)?;
        self.bytes += content.size();
        if self.bytes > limits::BYTES_PER_TARGET {
            return Err(limits::too_many_bytes(limits::BYTES_PER_TARGET, "per target").into());
        }
        let tenant = self.target.tenant.name.clone();
        let manager = Manager {
            owner: self.program.owner,
            namespace: &place,
            tenant: &tenant,
            origin,
        }
        .name();
        self.plan.items.push(Arc::new(Item {
            key: ObjectKey {
                namespace,
                group_kind: kind.group_kind.clone(),
                name: blueprint.name.clone(),
            },
            target: self.target.name.clone(),
            token: quick_hash(manager.as_str()),
            order: self.plan.items.len() as u32,
            block: block.fingerprint,
            origin: origin.clone(),
            place,
            tenant,
            content,
        }));
        Ok(())
    }

    /// Leaves an item out for want of its namespace, whose coming is then a changed input.
    fn wait_for(&mut self, namespace: &str) {
        self.plan.fingerprint = quick_hash((self.plan.fingerprint, namespace));
    }

    fn finish(mut self) -> Option<TargetPlan> {
        let origin = Name::from(COPY_ORIGIN);
        for candidates in std::mem::take(&mut self.copies).into_values() {
            self.copy(candidates, &origin);
        }
        // Part of a runaway block is of no use, and holding it for every target would add up.
        self.plan
            .items
            .retain(|item| !self.runaway_blocks.contains(&item.block));
        self.plan.fingerprint = quick_hash((self.plan.fingerprint, &self.plan.failures));
        self.plan.items.shrink_to_fit();
        (!self.pending).then_some(self.plan)
    }
}
