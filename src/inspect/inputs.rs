//! Plans a resource: plan, fetch what was pending, and plan again.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use futures::{StreamExt, stream};

use super::{
    connection::{CONCURRENCY, Connection, read_whole},
    files::stored,
    preview::Preview,
    world::World,
};
use crate::{
    machine::{Event, Machine},
    model::{Failure, Kind, ObjectKey, Reason, TypeName},
    objects::{Account, Context},
    plan::{
        Inputs, Lookup,
        source::{Query, Selection, Source, Sources},
    },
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

impl World<'_> {
    /// Plans every target that is due, and keeps the items that are `chosen`.
    pub(super) async fn plan(
        &self,
        machine: &mut Machine<Preview>,
        chosen: impl Fn(&Context, &ObjectKey) -> bool,
    ) {
        let mut due =
            Vec::from_iter(std::iter::from_fn(|| machine.poll_target()).map(|due| due.name));
        let (order, mut plans, mut fetched) = (due.clone(), HashMap::new(), Fetched::default());
        while !due.is_empty() {
            due.retain(|target| {
                let planned = machine.render(target, &mut fetched);
                planned
                    .map(|plan| plans.insert(target.clone(), plan))
                    .is_none()
            });
            for name in std::mem::take(&mut fetched.pending_kinds) {
                let kind = self.kind(&name).await.map(|(kind, _)| kind);
                fetched.kinds.insert(name, kind);
            }
            let account = machine.context().account.clone().unwrap_or_default();
            let reads = stream::iter(fetched.pending_objects.drain()).map(async |selection| {
                let sources = self.sources(&selection, &account).await;
                (selection, sources)
            });
            let read: Vec<_> = reads.buffer_unordered(CONCURRENCY).collect().await;
            fetched.objects.extend(read);
        }
        for target in order {
            let mut plan = plans.remove(&target).flatten();
            if let Some(plan) = &mut plan {
                plan.items
                    .retain(|item| chosen(machine.context(), &item.key));
                // The objects are read once, so none can have changed since a template read it.
                plan.read_back.clear();
            }
            machine.handle(Event::Planned {
                target,
                plan,
                vanished_at: None,
            });
        }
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
        let (live, is_own) =
            match source_read::read(&connection.api.acting_as(account.clone()), selection, None)
                .await
            {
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
        if let (Some(connection), (_, true)) = (self.connection, self.kind(&kind.name).await?) {
            let live = self.live_sources(connection, selection, account).await;
            found.extend(live?.iter().map(|source| {
                (
                    (source.namespace.clone(), source.name.clone()),
                    source.clone(),
                )
            }));
            own_api = Some(&connection.api);
        }
        let written = self.files.of_kind(kind).filter(|(key, _)| {
            (selection.namespace.is_empty() || selection.namespace == key.namespace)
                && selection.name.as_ref().is_none_or(|name| *name == key.name)
        });
        for (key, manifest) in written {
            let live = match own_api {
                Some(api) => read_whole(api, kind, &key.namespace, &key.name).await?,
                None => None,
            };
            let source = Source::decode(kind, &stored(&key, manifest, live.as_ref()).to_string())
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
