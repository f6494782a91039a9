//! Runs a block's generators on its context.

use std::{cell::Cell, collections::BTreeMap, rc::Rc};

use replicator_templates::template::{Choice, Clock};
use serde_json::Value;

use super::{Render, once::Made};
use crate::{
    model::quick_hash,
    plan::{
        block::Block,
        context::ParsedContext,
        generator::{self, Run},
        item::Finish,
        tenant_data,
    },
};

impl<'a> Render<'a> {
    pub(super) fn generate(&mut self, block: &'a Block, mut finish: Finish) {
        let (mut context, mut parsed) =
            (BTreeMap::<&str, Rc<Value>>::new(), ParsedContext::default());
        let mut complete = true;
        // Our own output as input would make each write cause another, unless a condition ends that.
        let sees_own = block.policy.condition.is_some();
        for (position, (key, reference)) in (block.copies.len()..).zip(&block.context) {
            finish.secret |= reference.type_name.group_kind().is_secret();
            let loaded = self.context(reference, sees_own).and_then(|sources| {
                self.note_found(block, position, !sources.is_empty());
                let foreign = sources
                    .iter()
                    .filter(|source| !source.is_created_by(&self.spec.id));
                finish.salt =
                    foreign.fold(finish.salt, |sum, source| sum.wrapping_add(source.salt));
                let objects =
                    parsed.of(sources, (!sees_own).then_some(&self.spec.id), self.inputs)?;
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
        let lists_namespaces = self.spec.reads_tenants_namespaces()
            && block
                .generators
                .iter()
                .any(|generator| generator.reads_status);
        let with_namespaces = lists_namespaces
            .then(|| tenant_data::with_namespaces(&self.target.tenant, self.cluster));
        if let Some(tenant) = with_namespaces.as_ref().filter(|_| block.is_volatile()) {
            self.plan.input_hash =
                quick_hash((self.plan.input_hash, &tenant["status"]["namespaces"]));
        }
        let mut data: BTreeMap<&str, &Value> = context
            .iter()
            .map(|(key, objects)| (*key, &**objects))
            .collect();
        if !self.target.lacks_tenant() {
            let plain = || tenant_data::of(&self.target.tenant, self.spec.is_in_place());
            data.insert("tenant", with_namespaces.as_ref().unwrap_or_else(plain));
        }
        // A context entry of this name keeps its meaning.
        if let Some(own) = &self.spec.replications {
            data.entry("replications").or_insert(own);
        }
        data.extend(namespace.iter().map(|namespace| ("namespace", namespace)));
        let data: Vec<_> = data.into_iter().collect();
        let exhausted = Cell::new(None);
        for generator in &block.generators {
            let mut run = Run {
                generator,
                data: &data,
                secret: finish.secret,
                held: parsed.bytes(),
                exhausted: &exhausted,
                clock: Clock::default(),
            };
            let made = match generator.template.draws() {
                true => self.make_once(block, &mut run),
                false => run
                    .render(self.inputs, &|_, _| Choice::default())
                    .map(|output| {
                        let objects = output.objects.into_iter();
                        objects
                            .map(|object| Made {
                                object: Ok(object),
                                random: false,
                            })
                            .collect()
                    }),
            };
            let made = made.unwrap_or_else(|stop| {
                self.note(block, None, Err(stop));
                Vec::new()
            });
            if !self.inputs.may_go_on(parsed.bytes()) {
                self.pending = true;
                return;
            }
            for (document, Made { object, random }) in made.into_iter().enumerate() {
                let origin =
                    format!("{}/generator-{}-{document}", block.index, generator.index).into();
                // A template that carries its own earlier output over draws nothing, and still holds a key.
                let rewrites = |object: &Value| {
                    let mut read = self
                        .context
                        .iter()
                        .filter(|(kind, ..)| object["kind"] == *kind.kind)
                        .flat_map(|(_, sources, _)| sources.iter());
                    read.any(|source| {
                        object["metadata"]["name"] == *source.name
                            && source.is_created_by(&self.spec.id)
                    })
                };
                finish.random = random
                    || sees_own
                        && generator.template.draws()
                        && object.as_ref().is_ok_and(rewrites);
                let added = object
                    .map_err(Into::into)
                    .and_then(|object| self.add_value(block, &origin, object, &finish));
                self.note(
                    block,
                    Some(&format_args!("{}, document {document}", generator.path)),
                    added,
                );
            }
        }
        self.breaker.note(block.index, tenant, exhausted.take());
    }
}
