//! Renders one target of a spec into the items that it wants.

mod copies;
mod generators;
mod once;
mod reading;

use std::{collections::BTreeMap, fmt::Display, sync::Arc};

use serde_json::Value;

use super::{
    block::{Block, RawBody},
    clash::Candidate,
    compiled::CompiledSpec,
    copy::StripKeys,
    item::{COPY_ORIGIN, Contents, Copied, Finish, Item},
    limit_breaker::LimitBreaker,
    limits,
    placeholders::Placeholders,
    prepared::PreparedObject,
    random::drafts::Drafts,
    reference::{Unread, unread},
    source::{self, Inputs, Lookup, Sources},
    stop::Stop,
    target::{Target, is_forecast},
    target_plan::{PullSecrets, TargetPlan},
};
use crate::model::{
    Failure, GroupKind, Kind, Name, ObjectKey, Reason,
    cluster::Cluster,
    marks::{self, Manager},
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
    quick_hash((spec.generation, &spec.replications, members, reached))
}

pub(super) struct Render<'a> {
    spec: &'a CompiledSpec,
    cluster: &'a Cluster,
    strip_keys: &'a StripKeys,
    contents: &'a mut Contents,
    breaker: &'a mut LimitBreaker,
    drafts: &'a mut Drafts,
    inputs: &'a mut dyn Inputs,
    target: &'a Target,
    placeholders: Placeholders<'a>,
    plan: TargetPlan,
    /// Every source that would give an object, in the order of the spec.
    copies: BTreeMap<(Arc<GroupKind>, Name), Vec<Candidate<'a>>>,
    bytes: usize,
    /// What templates were given to read, and whether that includes the resource's own objects.
    context: Vec<(Arc<GroupKind>, Sources, bool)>,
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
        (strip_keys, contents, breaker, drafts): (
            &'a StripKeys,
            &'a mut Contents,
            &'a mut LimitBreaker,
            &'a mut Drafts,
        ),
    ) -> Option<TargetPlan> {
        let mut render = Self {
            spec,
            cluster,
            strip_keys,
            contents,
            breaker,
            drafts,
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
        if block.attach.is_some() {
            self.plan.pull_secrets.push(PullSecrets {
                block: block.index,
                names: Vec::new(),
            });
        }
        if block.names_the_tenant && self.target.lacks_tenant() {
            // A name with the placeholder is unknown, so any copy of its kind may be this block's.
            let unread = block.copies.iter().map(|reference| Unread {
                kind: Some(reference.type_name.group_kind()),
                name: None,
            });
            self.plan.unread.extend(unread);
            let why = "{{tenant.name}} has no value, because the namespace belongs to no Tenant";
            let path = format!("spec.resources[{}]", block.index);
            return self.note(
                block,
                Some(&path),
                Err(Failure::new(Reason::TemplateFailed, why).into()),
            );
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
        let finish = block.finish(&self.spec.id, self.placeholders);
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

    fn note_pull_secret(&mut self, block: &Block, name: &Name) {
        // No Secret can have such a name, and it would break the records that list it.
        if name.contains(|letter: char| letter.is_whitespace() || ",~".contains(letter)) {
            return;
        }
        let mut all = self.plan.pull_secrets.iter_mut();
        if let Some(secrets) =
            all.find(|secrets| secrets.block == block.index && !secrets.names.contains(name))
        {
            secrets.names.push(name.clone());
        }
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
        if kind.group_kind.is_secret() && self.spec.id.is_global() {
            self.check_address(prepared)?;
        }
        self.add(
            block,
            origin,
            (&kind, &prepared.name),
            prepared,
            finish,
            None,
        )?;
        if prepared.is_pull_secret() {
            self.note_pull_secret(block, &prepared.name);
        }
        Ok(())
    }

    /// Scope `Namespace` puts an object into every target, whichever namespace it names. A Secret
    /// that was meant for one must not reach the others.
    fn check_address(&self, secret: &PreparedObject) -> Result<(), Failure> {
        let (name, named) = (&secret.name, &secret.namespace);
        let target = self.target.namespace.as_ref();
        if named.is_empty() || target.is_none_or(|target| target.name == *named) {
            return Ok(());
        }
        Err(Failure::new(
            Reason::InvalidObject,
            format_args!(
                "Secret {name} names the namespace {named}, but scope Namespace would write it to \
                every target; set scope to Tenant or None, or remove metadata.namespace"
            ),
        ))
    }

    fn add(
        &mut self,
        block: &Block,
        origin: &Name,
        (kind, name): (&Arc<Kind>, &Name),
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
            let what = format_args!("{} {name}", kind.name.kind);
            self.cluster.listed.check(&namespace, what)?;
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
                name: name.clone(),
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
        for ((_, name), candidates) in std::mem::take(&mut self.copies) {
            self.copy(&name, candidates, &origin);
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
            let mut of_kind = self
                .context
                .iter()
                .filter(|(kind, ..)| *kind == key.group_kind);
            let input = of_kind.find_map(|(_, sources, sees_own)| {
                source::find(sources, &key.namespace, &key.name)
                    .filter(|source| *sees_own || !source.is_created_by(&self.spec.id))
            });
            self.plan
                .read_back
                .extend(input.map(|source| (key.clone(), Some(source.version.clone()))));
        }
        self.plan.input_hash = quick_hash((self.plan.input_hash, &self.plan.failures));
        if is_forecast(&self.target.name) {
            self.plan.items.clear();
        }
        self.plan.items.shrink_to_fit();
        self.plan.sources.shrink_to_fit();
        (!self.pending).then_some(self.plan)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::plan::testing::{World, compiled};

    #[test]
    fn a_global_secret_that_names_a_namespace_goes_to_no_other() {
        let mut world = World::new(&[("solar-a", "solar"), ("solar-b", "solar")]);
        for (resource, scope, target, kind, named, written_to) in [
            ("global", "Namespace", "solar-a", "Secret", "solar-b", None),
            (
                "global",
                "Namespace",
                "solar-b",
                "Secret",
                "solar-b",
                Some("solar-b"),
            ),
            (
                "global",
                "Namespace",
                "solar-a",
                "Secret",
                "",
                Some("solar-a"),
            ),
            (
                "global",
                "Namespace",
                "solar-a",
                "ConfigMap",
                "solar-b",
                Some("solar-a"),
            ),
            (
                "global",
                "Tenant",
                "solar",
                "Secret",
                "solar-b",
                Some("solar-b"),
            ),
            (
                "solar-b/local",
                "Namespace",
                "solar-a",
                "Secret",
                "solar-b",
                Some("solar-a"),
            ),
        ] {
            let object = json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "a", "namespace": named}});
            for block in [
                json!({"rawItems": [object]}),
                json!({"generators": [{"template": object.to_string()}]}),
            ] {
                let spec = match resource {
                    "global" => json!({"scope": scope, "resources": [block]}),
                    _ => json!({"resources": [block]}),
                };
                let plan = world.plan(&compiled(resource, spec), target);
                let written = plan.items.first().map(|item| &*item.key.namespace);
                assert_eq!(written, written_to, "{resource} {scope} {target} {block}");
                assert_eq!(plan.is_complete(), written_to.is_some());
            }
        }
    }
}
