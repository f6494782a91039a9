//! Plans a resource: plan, fetch what was pending, and plan again.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    rc::Rc,
    sync::Arc,
};

use futures::{StreamExt, stream};

use super::{
    connection::{CONCURRENCY, Connection, read_whole},
    files::stored,
    preview::{Preview, Shared},
    world::World,
};
use crate::{
    clock,
    model::{Failure, Kind, Name, Reason, TypeName},
    objects::{Account, Context, dependency_problem},
    plan::{
        CompiledSpec, Inputs, Lookup, Planner, Target, TargetPlan,
        source::{Query, Selection, Sources, split_cluster},
    },
    stored::Resource,
    watch::source_read,
};

#[derive(Default)]
struct Fetched {
    kinds: HashMap<TypeName, Result<Arc<Kind>, Failure>>,
    objects: HashMap<Selection, Result<Sources, Failure>>,
    pending_kinds: HashSet<TypeName>,
    pending_objects: HashSet<Selection>,
}

impl Inputs for Fetched {
    fn kind(&mut self, name: &TypeName) -> Lookup<Arc<Kind>> {
        self.kinds.get(name).cloned().map_or_else(
            || {
                self.pending_kinds.insert(name.clone());
                Lookup::Pending
            },
            Lookup::from,
        )
    }

    fn objects(&mut self, query: &Query) -> Lookup<Sources> {
        self.objects.get(&query.exact).cloned().map_or_else(
            || {
                self.pending_objects.insert(query.exact.clone());
                Lookup::Pending
            },
            Lookup::from,
        )
    }
}

/// Fails every read.
struct NoInputs;

impl Inputs for NoInputs {
    fn kind(&mut self, name: &TypeName) -> Lookup<Arc<Kind>> {
        Lookup::Failed(Failure::new(Reason::Unseen, name))
    }

    fn objects(&mut self, _: &Query) -> Lookup<Sources> {
        Lookup::Failed(Failure::new(Reason::Unseen, "not read"))
    }
}

impl World<'_> {
    /// A resource as the machine is to see it.
    pub(super) fn context(
        &self,
        resource: &Arc<Resource>,
        shared: &Rc<Shared>,
    ) -> Context<Preview> {
        let preview = Preview {
            id: resource.id.clone(),
            shared: shared.clone(),
            keys: HashSet::new(),
        };
        let (spec, cluster) = (CompiledSpec::compile(resource), self.cluster.clone());
        let cx = Context {
            default_prune_limit: self.prune_limit,
            capsule_owners: self.capsule_owners.clone(),
            dependency_problem: dependency_problem(&spec, |id| {
                Some(self.resources.get(id)?.depends_on())
            }),
            ..Context::new(spec, resource.clone(), cluster, clock::moment(), preview)
        };
        Context {
            account: self.accounts.account_for(&cx, &cx.spec),
            ..cx
        }
    }

    pub(super) async fn plans_of(&self, resource: &Arc<Resource>) -> Vec<TargetPlan> {
        let cx = self.context(resource, &Rc::default());
        self.plan(&cx, cx.spec.candidates(&cx.cluster))
            .await
            .0
            .into_values()
            .collect()
    }

    /// The targets that a resource selects. Nothing is read for it.
    pub(super) fn targets_of(&self, resource: &Arc<Resource>) -> Vec<Target> {
        let cx = self.context(resource, &Rc::default());
        let mut planner = Planner::new(self.settings.strip_keys.clone());
        let names = cx.spec.candidates(&cx.cluster).into_iter();
        names
            .filter_map(|name| Some(cx.plan(&mut planner, &name, &mut NoInputs)??.target))
            .collect()
    }

    /// The plans of the targets that are selected, and whether the status must stand in for a source.
    pub(super) async fn plan(
        &self,
        cx: &Context<Preview>,
        mut due: Vec<Name>,
    ) -> (BTreeMap<Name, TargetPlan>, bool) {
        let (mut plans, mut fetched) = (BTreeMap::new(), Fetched::default());
        let mut planner = Planner::new(self.settings.strip_keys.clone());
        while !due.is_empty() {
            due.retain(|target| {
                let planned = cx.plan(&mut planner, target, &mut fetched);
                planned
                    .map(|plan| plans.extend(plan.map(|plan| (target.clone(), plan))))
                    .is_none()
            });
            for name in std::mem::take(&mut fetched.pending_kinds) {
                let kind = self.kind(&name).await.map(|(kind, _)| kind);
                fetched.kinds.insert(name, kind);
            }
            let account = cx.account.clone().unwrap_or_default();
            let reads = stream::iter(fetched.pending_objects.drain()).map(async |selection| {
                let sources = self.sources(&selection, &account).await;
                let written = cx.around.shared.store.as_written(&selection);
                (selection, sources.map(|read| written.unwrap_or(read)))
            });
            let read: Vec<_> = reads.buffer_unordered(CONCURRENCY).collect().await;
            fetched.objects.extend(read);
        }
        let (lacks_cluster, mut lacks_right) = (self.lacks_cluster(&cx.spec), false);
        for plan in plans.values_mut() {
            lacks_right |= plan
                .failures
                .extract_if(.., |it| it.reason == Reason::Unseen)
                .count()
                > 0;
            plan.failures
                .retain(|it| !lacks_cluster || it.reason != Reason::UnknownCluster);
        }
        (plans, lacks_cluster || lacks_right)
    }

    /// Whether it reads in another cluster, and this command has been given none.
    fn lacks_cluster(&self, spec: &CompiledSpec) -> bool {
        let is_unknown = self.connection.is_some() && self.settings.reach.clusters.is_empty();
        let cluster = spec.clusters().next().filter(|_| is_unknown);
        if let Some(name) = cluster {
            self.note(format!(
                "what comes from the cluster {name} is as the controller last reported; to check it, pass --source-cluster {name}=KUBECONFIG"
            ));
        }
        cluster.is_some()
    }

    /// Whether a refusal says nothing of what the controller will be allowed. If so, a note says why.
    pub(super) fn discounts(&self, failure: &Failure, account: &Account) -> bool {
        if !failure.lacks_a_right() {
            return false;
        }
        let note = if failure.reason == Reason::CannotImpersonate {
            "you may not impersonate the accounts that the controller uses, so their rights are not checked"
        } else if account.is_some() && self.files.change_rights() {
            "a right that an account lacks now is assumed to come with the roles in the files"
        } else {
            return false;
        };
        self.note(note);
        true
    }

    async fn live_sources(
        &self,
        connection: &Connection,
        selection: &Selection,
        account: &Account,
    ) -> Result<Sources, Failure> {
        let key = (selection.clone(), account.clone());
        if let Some(known) = self.reading.borrow().sources.get(&key) {
            return Ok(known.clone());
        }
        let account = account.clone().or_else(|| self.controller.clone());
        let api = match selection.cluster() {
            Some(name) => self.settings.reach.clusters.get(name)?.clone(),
            None => connection.api.acting_as(account.clone()),
        };
        let (live, is_own) = match source_read::read(&api, selection, None).await {
            Err(unread) if self.discounts(&unread.failure, &account) => (
                source_read::read(&connection.api, selection, None).await,
                true,
            ),
            read => (read, account.is_none()),
        };
        if let Some(unread) = live
            .as_ref()
            .err()
            .filter(|unread| is_own && unread.failure.lacks_a_right())
        {
            if self.settings.trusts_statuses {
                self.note_unseen(&selection.kind, &unread.failure);
                return Err(Failure::new(Reason::Unseen, &unread.failure));
            }
            self.unreadable_source.replace(Some(unread.failure.clone()));
        }
        // A refusal is judged by the files, so only a success holds for both worlds.
        let live = live.map_err(|unread| unread.failure)?;
        self.reading.borrow_mut().sources.insert(key, live.clone());
        Ok(live)
    }

    /// What a selection gives to `account`, with the files in place of the cluster's objects.
    pub(super) async fn sources(
        &self,
        selection: &Selection,
        account: &Account,
    ) -> Result<Sources, Failure> {
        let kind = &selection.kind;
        let (mut found, mut own_api) = (BTreeMap::new(), None);
        // Offline, the files stand for every cluster.
        let namespace = match self.connection {
            Some(_) => &*selection.namespace,
            None => split_cluster(&selection.namespace).1,
        };
        let written = self.files.of_kind(kind).filter(|(key, _)| {
            (namespace.is_empty() || *namespace == *key.namespace)
                && selection.name.as_ref().is_none_or(|name| *name == key.name)
        });
        let written = Vec::from_iter(written);
        if let (Some(connection), (_, true)) = (self.connection, self.kind(&kind.name).await?) {
            match (
                self.live_sources(connection, selection, account).await,
                written.first(),
            ) {
                (Ok(live), _) => {
                    found.extend(
                        live.iter()
                            .map(|it| ((it.namespace.clone(), it.name.clone()), it.clone())),
                    );
                    own_api = Some(&connection.api);
                }
                (Err(refusal), Some((key, _))) if refusal.reason == Reason::Unseen => {
                    if selection.name.is_none() {
                        self.note(format!("{key} may be a source by its labels, and what it would change is not shown"));
                        return Err(refusal);
                    }
                    self.note(format!(
                        "{key} counts as changed, since the cluster's cannot be read"
                    ));
                }
                (Err(failure), _) => return Err(failure),
            }
        }
        for (key, manifest) in written {
            let live = match own_api {
                Some(api) => read_whole(api, kind, &key.namespace, &key.name).await?,
                None => None,
            };
            let source = selection
                .decode(&stored(&key, manifest, live.as_ref()).to_string())
                .map_err(|_| {
                    Failure::new(
                        Reason::InvalidObject,
                        format_args!("{}: the metadata of {key} is not valid", manifest.place),
                    )
                })?;
            let key = (key.namespace, key.name);
            if selection.contains(&source) {
                found.insert(key, Arc::new(source));
            } else {
                found.remove(&key);
            }
        }
        Ok(found.into_values().collect())
    }
}
