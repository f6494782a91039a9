//! Looks up kinds, and reads what references name.

use std::sync::Arc;

use super::Render;
use crate::{
    api::spec::Scope,
    model::{
        Failure, Kind, Name, Reason, TypeName, cluster::TenantOrNamespace, observed::Part,
        quick_hash,
    },
    plan::{
        reference::{EmptyNamespace, Reference},
        source::{Query, Source, Sources},
        stop::Stop,
        target::{FUTURE_NAMESPACE, is_forecast},
        target_plan::SOURCES_TOLD,
    },
};

/// For each reference and target.
const WITHHELD_TOLD: usize = 3;

impl Render<'_> {
    /// Every reference and every item begins here, so this is also where a plan is interrupted.
    pub(super) fn kind(
        &mut self,
        name: &TypeName,
        cluster_scoped_allowed: bool,
    ) -> Result<Arc<Kind>, Stop> {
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
        if !kind.namespaced {
            self.cluster.listed.check("", name)?;
        }
        Ok(kind)
    }

    /// A limited install has rights in single namespaces, so it asks each by itself.
    pub(super) fn find(&mut self, query: &Query) -> Result<Sources, Stop> {
        let (cluster, exact) = (self.cluster, &query.exact);
        let Some(listed) = cluster.listed.names().filter(|_| exact.cluster().is_none()) else {
            return self.inputs.objects(query).or_stop();
        };
        if !exact.namespace.is_empty() {
            cluster.listed.check(&exact.namespace, exact)?;
            return self.find_in(query, &exact.namespace);
        }
        // All are asked before any answer counts, so that they are read side by side.
        let found = Vec::from_iter(listed.iter().map(
            |namespace| match cluster.namespace(namespace) {
                Some(_) => self.find_in(query, namespace),
                None => {
                    self.inputs.consults(namespace);
                    Ok(Sources::default())
                }
            },
        ));
        let found: Vec<_> = found.into_iter().collect::<Result<_, _>>()?;
        Ok(found
            .iter()
            .flat_map(|sources| sources.iter().cloned())
            .collect())
    }

    fn find_in(&mut self, query: &Query, namespace: &Name) -> Result<Sources, Stop> {
        let mut query = query.clone();
        (query.exact.namespace, query.watched.namespace) = (namespace.clone(), namespace.clone());
        let found = self.inputs.objects(&query);
        // A namespace that does not exist has no Role for us, and no objects either.
        if found.failure().is_some_and(Failure::lacks_a_right) {
            self.inputs.consults(namespace);
            if self.cluster.open_namespace(namespace).is_none() {
                return Ok(Sources::default());
            }
        }
        found.or_stop()
    }

    pub(super) fn read(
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
        let sources = match is_forecast(&self.target.name) && *namespace == *FUTURE_NAMESPACE {
            true => Sources::default(),
            false => self.find(&query)?,
        };
        let is_everywhere = query.exact.kind.namespaced && namespace.is_empty();
        let sources = match empty {
            EmptyNamespace::Confined if is_everywhere => self.confine(reference, sources),
            _ => sources,
        };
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

    /// Leaves out what is not for this target. That is no failure, since any tenant can cause it.
    fn confine(&mut self, reference: &Reference, sources: Sources) -> Sources {
        let (mut allowed, mut told) = (Vec::new(), 0);
        for source in sources.iter() {
            self.inputs.consults(&source.namespace);
            let Some(why) = (self.spec).confinement(self.cluster, &source.namespace, self.target)
            else {
                allowed.push(source.clone());
                continue;
            };
            if source.is_replica || source.is_passed_over() {
                continue;
            }
            let provenance = Part::provenance_of(&source.to_string());
            self.plan.outranked.push(provenance);
            if told < WITHHELD_TOLD {
                told += 1;
                let notice = format_args!(
                    "{source} {why}, because {} names no namespace; name it there to hand this out",
                    reference.path
                );
                let notice = Failure::new(Reason::OutsideTenant, notice);
                self.plan.clashes.push(notice);
            }
        }
        match allowed.len() == sources.len() {
            true => sources,
            false => allowed.into(),
        }
    }

    /// What a target reads in its own namespace is its owner's business, and no source of the resource.
    pub(super) fn note_source(&mut self, source: &Arc<Source>) {
        if self.plan.sources.len() < SOURCES_TOLD
            && *source.namespace != *self.placeholders.namespace
        {
            self.plan.sources.push(source.clone());
        }
    }

    pub(super) fn context(
        &mut self,
        reference: &Reference,
        sees_own: bool,
    ) -> Result<Sources, Stop> {
        let kind = self.kind(&reference.type_name, self.spec.id.is_global())?;
        let empty = match self.spec.scope {
            Scope::Namespace => EmptyNamespace::Target,
            // This scope exists to sum up the whole cluster.
            Scope::None if !kind.group_kind.is_secret() => EmptyNamespace::All,
            Scope::None | Scope::Tenant => EmptyNamespace::Confined,
        };
        let sources = self.read(reference, kind.clone(), empty)?;
        for own in sources
            .iter()
            .filter(|source| sees_own && source.is_created_by(&self.spec.id))
        {
            self.plan.input_hash = quick_hash((self.plan.input_hash, own.digest));
        }
        if reference.is_by_name() {
            sources.iter().for_each(|source| self.note_source(source));
        }
        self.context
            .push((kind.group_kind.clone(), sources.clone(), sees_own));
        Ok(sources)
    }
}
