//! Renders one target of a spec into the items that it wants.

use std::{collections::BTreeMap, fmt::Display, rc::Rc, sync::Arc};

use serde_json::Value;

use super::{
    block::{Block, RawBody},
    clash::{self, Candidate},
    compiled::CompiledSpec,
    context::ParsedContext,
    copy::StripKeys,
    generator,
    item::{COPY_ORIGIN, Contents, Copied, Finish, Item},
    limit_breaker::LimitBreaker,
    limits,
    placeholders::Placeholders,
    prepared::PreparedObject,
    reference::{EmptyNamespace, Reference, Unread, unread},
    source::{self, Inputs, Lookup, Sources},
    stop::Stop,
    target::Target,
    target_plan::TargetPlan,
};
use crate::model::{
    Failure, GroupKind, Kind, Name, ObjectKey, Reason, TypeName,
    cluster::{Cluster, TenantOrNamespace},
    marks::{self, Manager},
    observed::Part,
    quick_hash,
};

/// The inputs of a target apart from its sources. If our own write to its Tenant or namespace
/// counted as one, a random template would never stop.
fn hash_of(spec: &CompiledSpec, target: &Target) -> u64 {
    let claim = marks::claim_key(&spec.id);
    let members = [Some(&target.tenant), target.namespace.as_ref()].map(|member| {
        member.map(|member| match member.json.contains(&claim) {
            true => &member.uid,
            false => &member.json,
        })
    });
    let reached: Vec<_> = (spec.blocks.iter())
        .map(|block| block.reaches(target))
        .collect();
    quick_hash((spec.generation, members, reached))
}

pub(super) struct Render<'a> {
    spec: &'a CompiledSpec,
    cluster: &'a Cluster,
    strip_keys: &'a StripKeys,
    contents: &'a mut Contents,
    breaker: &'a mut LimitBreaker,
    inputs: &'a mut dyn Inputs,
    target: &'a Target,
    placeholders: Placeholders<'a>,
    plan: TargetPlan,
    /// Every source that would give an object, in the order of the spec.
    copies: BTreeMap<(Arc<GroupKind>, Name), Vec<Candidate<'a>>>,
    bytes: usize,
    /// What templates were given to read.
    context: Vec<(Arc<GroupKind>, Sources)>,
    /// The blocks that exceeded a limit.
    over_limit: Vec<usize>,
    pending: bool,
}

impl<'a> Render<'a> {
    /// `None` while an input is pending.
    pub fn run(
        spec: &'a CompiledSpec,
        cluster: &'a Cluster,
        target: &'a Target,
        inputs: &'a mut dyn Inputs,
        (strip_keys, contents, breaker): (&'a StripKeys, &'a mut Contents, &'a mut LimitBreaker),
    ) -> Option<TargetPlan> {
        let mut render = Self {
            spec,
            cluster,
            strip_keys,
            contents,
            breaker,
            inputs,
            target,
            placeholders: Placeholders::of(target),
            plan: TargetPlan::empty(spec, target.clone()),
            copies: BTreeMap::new(),
            bytes: 0,
            context: Vec::new(),
            over_limit: Vec::new(),
            pending: false,
        };
        if spec.is_volatile() {
            render.plan.input_hash = hash_of(spec, target);
        }
        let blocks = spec.blocks.iter().filter(|block| block.reaches(target));
        blocks.for_each(|block| render.block(block));
        render.finish()
    }

    fn block(&mut self, block: &'a Block) {
        if block.broken {
            self.plan.incomplete.push(block.index);
        }
        for reference in &block.unusable_copies {
            self.plan.unread.push(unread(reference, self.placeholders));
        }
        if block.namespace_selector.is_none() {
            return;
        }
        for (position, reference) in block.copies.iter().enumerate() {
            let gathered = self
                .gather(block, reference)
                .map(|found| self.note_found(block, position, found));
            if gathered.is_err() {
                let known = matches!(self.inputs.kind(&reference.type_name), Lookup::Ready(_));
                let unread = reference.unread(self.placeholders, known);
                self.plan.unread.push(unread);
            }
            self.note(block, Some(&reference.path), gathered);
        }
        let finish = block.finish(self.placeholders);
        for item in &block.raw_items {
            let added = match &item.body {
                RawBody::Fixed(prepared) => {
                    self.add_written(block, &item.origin, prepared, &finish)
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
        let (mut context, mut parsed) =
            (BTreeMap::<&str, Rc<Value>>::new(), ParsedContext::default());
        let mut complete = true;
        for (position, (key, reference)) in (block.copies.len()..).zip(&block.context) {
            finish.secret |= reference.type_name.group_kind().is_secret();
            let loaded = self.context(reference).and_then(|sources| {
                self.note_found(block, position, !sources.is_empty());
                let objects = parsed.of(sources, &self.spec.id, self.inputs)?;
                context.extend(objects.map(|objects| (key.as_str(), objects)));
                Ok(())
            });
            complete &= loaded.is_ok();
            self.note(block, Some(&reference.path), loaded);
        }
        if !complete || self.pending || block.generators.is_empty() {
            return;
        }
        let tenant = &self.target.tenant.name;
        if let Some(failure) = self.breaker.tripped(block.index, tenant) {
            return self.note(block, None, Err(failure.into()));
        }
        let namespace = self
            .target
            .namespace
            .as_deref()
            .map(generator::namespace_data);
        let mut data: BTreeMap<&str, &Value> = context
            .iter()
            .map(|(key, objects)| (*key, &**objects))
            .collect();
        data.insert("tenant", generator::tenant_data(&self.target.tenant));
        data.extend(namespace.iter().map(|namespace| ("namespace", namespace)));
        let data: Vec<_> = data.into_iter().collect();
        let mut exhausted = None;
        for generator in &block.generators {
            let may_go_on = |bytes| self.inputs.may_go_on(parsed.bytes() + bytes);
            let rendered = generator.render(&data, finish.secret, &mut exhausted, &may_go_on);
            if !may_go_on(0) {
                self.pending = true;
                return;
            }
            let objects = rendered.unwrap_or_else(|failure| {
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
        self.breaker.note(block.index, tenant, exhausted);
    }

    fn note_found(&mut self, block: &Block, position: usize, found: bool) {
        if !found {
            self.plan
                .found_nothing
                .push((block.index as u32, position as u32));
        }
    }

    fn note(&mut self, block: &Block, path: Option<&dyn Display>, result: Result<(), Stop>) {
        match result {
            Ok(()) => {}
            Err(Stop::Pending) => self.pending = true,
            Err(Stop::Failed(failure)) => {
                self.plan.incomplete.push(block.index);
                self.plan.incomplete.dedup();
                if failure.reason == Reason::LimitExceeded
                    && !self.over_limit.contains(&block.index)
                {
                    self.over_limit.push(block.index);
                }
                // Enough to act on, without one for each of a thousand documents.
                if self.plan.failures.len() < 10 {
                    let located = path.map(|path| {
                        Failure::new(failure.reason, format_args!("{failure} ({path})"))
                    });
                    self.plan.failures.push(located.unwrap_or(failure));
                }
            }
        }
    }

    /// Every reference and every item begins here, so this is also where a plan is interrupted.
    fn kind(&mut self, name: &TypeName, cluster_scoped_allowed: bool) -> Result<Arc<Kind>, Stop> {
        if !self.inputs.may_go_on(0) {
            return Err(Stop::Pending);
        }
        let kind = self.inputs.kind(name).or_stop()?;
        if !kind.namespaced && !cluster_scoped_allowed {
            return Err(Failure::new(
                Reason::InvalidObject,
                format_args!("cluster-scoped kind {name} is not allowed"),
            )
            .into());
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
        if !self.spec.id.is_global() && query.watched.name.is_none() {
            query.watched.namespace = query.exact.namespace.clone();
        }
        let namespace = &query.exact.namespace;
        if !self.spec.id.is_global() {
            self.inputs.consults(namespace);
            let inside = |namespace: &Arc<TenantOrNamespace>| {
                namespace.tenant.as_ref() == Some(&self.target.tenant.name)
                    && namespace.other_owner.is_none()
            };
            if !self.cluster.namespace(namespace).is_some_and(inside) {
                return Err(Failure::new(Reason::OutsideTenant, format_args!("cross-namespace selection is not allowed: {namespace} is not a namespace of this tenant")).into());
            }
        }
        self.plan.reads_sources = true;
        let sources = self.inputs.objects(&query).or_stop()?;
        // If its own write, or another's that reads it, counted as a changed input, a random
        // template would never stop.
        self.plan.input_hash = sources
            .iter()
            .filter(|source| !source.is_generated && source.claim_of(&self.spec.id).is_none())
            .fold(quick_hash(self.plan.input_hash), |hash, source| {
                quick_hash((hash, source.digest))
            });
        match &query.exact.name {
            Some(name) if sources.is_empty() && !reference.optional => {
                let place = if namespace.is_empty() {
                    String::new()
                } else {
                    format!(" in namespace {namespace}")
                };
                Err(Failure::new(
                    Reason::SourceMissing,
                    format_args!(
                        "failed to get {}/{name}: not found{place}",
                        reference.type_name.kind
                    ),
                )
                .into())
            }
            _ => Ok(sources),
        }
    }

    /// Collects the sources of a reference in `namespacedItems`. They are copied once all are known.
    /// Returns whether there are any.
    fn gather(&mut self, block: &'a Block, reference: &'a Reference) -> Result<bool, Stop> {
        let mut found = false;
        let kind = self.kind(&reference.type_name, false)?;
        let empty = self
            .spec
            .id
            .namespace()
            .map_or(EmptyNamespace::All, EmptyNamespace::Fixed);
        for source in self.read(reference, kind.clone(), empty)?.iter() {
            if source.is_passed_over() && !reference.is_by_name() {
                continue;
            }
            if !source.is_replica {
                found = true;
                let same_name = self
                    .copies
                    .entry((kind.group_kind.clone(), source.name.clone()));
                let (source, kind) = (source.clone(), kind.clone());
                same_name.or_default().push(Candidate {
                    source,
                    kind,
                    block,
                    reference,
                });
            } else if reference.is_by_name() {
                let message = format!("{source} is a replica, and a replica is never a source");
                return Err(Failure::new(Reason::InvalidObject, message).into());
            }
        }
        Ok(found)
    }

    fn copy(&mut self, mut candidates: Vec<Candidate<'a>>, origin: &Name) {
        if !self.inputs.may_go_on(0) {
            self.pending = true;
            return;
        }
        let is_in =
            |namespace: &str, candidate: &Candidate| *candidate.source.namespace == *namespace;
        if !candidates
            .iter()
            .all(|other| is_in(&candidates[0].source.namespace, other))
        {
            candidates
                .iter()
                .for_each(|candidate| self.inputs.consults(&candidate.source.namespace));
            self.plan
                .clashes
                .extend(clash::settle(&mut candidates, self.cluster));
            let losers = candidates[1..].iter().map(|loser| loser.source.to_string());
            self.plan
                .outranked
                .extend(losers.map(|source| Part::provenance_of(&source)));
        }
        if candidates
            .iter()
            .any(|candidate| is_in(self.placeholders.namespace, candidate))
        {
            return;
        }
        let Candidate {
            source,
            kind,
            block,
            reference,
        } = &candidates[0];
        let selector_keys = reference.selector_keys(self.placeholders);
        let copied = Copied {
            source: source.to_string(),
            selector_keys: &selector_keys,
            strip_keys: self.strip_keys,
        };
        let finish = block.finish(self.placeholders);
        let added = source
            .prepared()
            .map_err(Stop::from)
            .and_then(|prepared| self.add(block, origin, kind, prepared, &finish, Some(copied)));
        if added.is_err() {
            self.plan
                .unread
                .push(Unread::one(&kind.group_kind, &source.name));
        }
        self.note(block, Some(&reference.path), added);
    }

    fn context(&mut self, reference: &Reference) -> Result<Sources, Stop> {
        let kind = self.kind(&reference.type_name, self.spec.id.is_global())?;
        let empty = if self.target.namespace.is_some() {
            EmptyNamespace::Target
        } else {
            EmptyNamespace::All
        };
        let sources = self.read(reference, kind.clone(), empty)?;
        self.context
            .push((kind.group_kind.clone(), sources.clone()));
        Ok(sources)
    }

    fn add_value(
        &mut self,
        block: &Block,
        origin: &Name,
        object: Value,
        finish: &Finish,
    ) -> Result<(), Stop> {
        self.add_written(block, origin, &PreparedObject::new(object)?, finish)
    }

    fn add_written(
        &mut self,
        block: &Block,
        origin: &Name,
        prepared: &PreparedObject,
        finish: &Finish,
    ) -> Result<(), Stop> {
        let kind = self.kind(&prepared.type_name, self.spec.id.is_global())?;
        self.add(block, origin, &kind, prepared, finish, None)
    }

    fn add(
        &mut self,
        block: &Block,
        origin: &Name,
        kind: &Arc<Kind>,
        prepared: &PreparedObject,
        finish: &Finish,
        copied: Option<Copied>,
    ) -> Result<(), Stop> {
        let place = match &self.target.namespace {
            Some(namespace) => namespace.name.clone(),
            None if !kind.namespaced => Name::default(),
            None if prepared.namespace.is_empty() => {
                return Err(Failure::new(
                    Reason::InvalidObject,
                    format_args!(
                        "{} {} needs metadata.namespace in scope {:?}",
                        kind.name.kind, prepared.name, self.spec.scope
                    ),
                )
                .into());
            }
            None => prepared.namespace.clone(),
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
            self.inputs.consults(&prepared.name);
            if self
                .cluster
                .namespace(&prepared.name)
                .is_some_and(|namespace| namespace.terminating)
            {
                self.wait_for(&prepared.name);
                return Ok(());
            }
        }
        if self.plan.items.len() >= limits::OBJECTS_PER_TARGET {
            return Err(limits::too_many_objects().into());
        }
        let content = self.contents.finish(kind, prepared, finish, copied)?;
        self.bytes += content.size();
        if self.bytes > limits::BYTES_PER_TARGET {
            return Err(limits::too_many_bytes(limits::BYTES_PER_TARGET, "per target").into());
        }
        let tenant = self.target.tenant.name.clone();
        let manager = Manager {
            owner: self.spec.owner,
            namespace: &place,
            tenant: &tenant,
            origin,
        }
        .name();
        self.plan.items.push(Arc::new(Item {
            key: ObjectKey {
                namespace,
                group_kind: kind.group_kind.clone(),
                name: prepared.name.clone(),
            },
            target: self.target.name.clone(),
            token: quick_hash(manager.as_str()),
            order: self.plan.items.len() as u32,
            block: block.index as u32,
            origin: origin.clone(),
            place,
            tenant,
            content,
        }));
        Ok(())
    }

    /// Leaves an item out for want of its namespace, whose coming is then a changed input.
    fn wait_for(&mut self, namespace: &str) {
        self.plan.input_hash = quick_hash((self.plan.input_hash, namespace));
    }

    fn finish(mut self) -> Option<TargetPlan> {
        let origin = Name::from(COPY_ORIGIN);
        for candidates in std::mem::take(&mut self.copies).into_values() {
            self.copy(candidates, &origin);
        }
        // Part of a block that exceeded a limit is of no use, and holding it for every target adds up.
        let is_over = |item: &mut Arc<Item>| self.over_limit.contains(&(item.block as usize));
        let lost = self
            .plan
            .items
            .extract_if(.., is_over)
            .filter(|item| item.origin == origin);
        self.plan
            .unread
            .extend(lost.map(|item| Unread::one(&item.key.group_kind, &item.key.name)));
        for key in self.plan.items.iter().map(|item| &item.key) {
            let of_kind = self
                .context
                .iter()
                .filter(|(kind, _)| *kind == key.group_kind);
            let mut read =
                of_kind.filter_map(|(_, sources)| source::find(sources, &key.namespace, &key.name));
            let input = read.find(|source| !source.is_created_by(&self.spec.id));
            self.plan
                .read_back
                .extend(input.map(|source| (key.clone(), source.version.clone())));
        }
        self.plan.input_hash = quick_hash((self.plan.input_hash, &self.plan.failures));
        self.plan.items.shrink_to_fit();
        (!self.pending).then_some(self.plan)
    }
}
