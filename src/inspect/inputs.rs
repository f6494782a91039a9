//! Plans a resource: plan, fetch what was pending, and plan again.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use futures::{StreamExt, stream};

use super::{Connection, World, connection::CONCURRENCY, files::stored};
use crate::{
    api::spec::ServiceAccount,
    client::{Api, Call},
    model::{Failure, FailureKind, Kind, Name, TypeName},
    plan::{
        Inputs, Lookup, Planner, Program, TargetPlan,
        item::Contents,
        program::Target,
        runaways::Runaways,
        source::{Query, Selection, Source, Sources},
    },
    watch::sources,
};

pub type Account = Option<Arc<ServiceAccount>>;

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
    pub(super) async fn plan(
        &self,
        program: &Program,
        account: &Result<Account, Failure>,
        mut targets: Vec<Target>,
    ) -> BTreeMap<Name, TargetPlan> {
        let (mut plans, mut fetched) = (BTreeMap::new(), Fetched::default());
        let mut planner = Planner {
            program,
            cluster: &self.cluster,
            strip_keys: &self.settings.strip_keys,
            contents: &mut Contents::default(),
        };
        let mut runaways = Runaways::default();
        while !targets.is_empty() {
            targets.retain(|target| {
                let plan = match account.clone().err().or(runaways.verdict()) {
                    Some(failure) => Some(TargetPlan::failed(target.clone(), failure)),
                    None => {
                        let started = crate::clock::now();
                        let plan = planner.plan(target.clone(), &mut fetched);
                        runaways.note(plan.as_ref(), crate::clock::now() - started);
                        plan
                    }
                };
                plan.map(|plan| plans.insert(target.name.clone(), plan))
                    .is_none()
            });
            for name in std::mem::take(&mut fetched.pending_kinds) {
                let kind = self.kind(&name).await.map(|(kind, _)| kind);
                fetched.kinds.insert(name, kind);
            }
            let account = account.clone().unwrap_or_default();
            let reads = stream::iter(fetched.pending_objects.drain()).map(async |selection| {
                let sources = self.sources(&selection, &account).await;
                (selection, sources)
            });
            let read: Vec<_> = reads.buffer_unordered(CONCURRENCY).collect().await;
            fetched.objects.extend(read);
        }
        plans
    }

    /// Whether a refusal says nothing of what the controller will be allowed. If so, a note says why.
    pub(super) fn discounts(&self, failure: &Failure, account: &Account) -> bool {
        if failure.kind != FailureKind::Forbidden {
            return false;
        }
        let note = if failure.message.contains("cannot impersonate") {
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
        let live = match sources::read(&connection.api.acting_as(account.clone()), selection).await
        {
            Err(failure) if self.discounts(&failure, &account) => {
                sources::read(&connection.api, selection).await
            }
            read => read,
        };
        // A refusal is judged by the files, so only a success holds for both worlds.
        let live = live?;
        self.reading.borrow_mut().sources.insert(key, live.clone());
        Ok(live)
    }

    /// What a selection gives to `account`, with the files in place of the cluster's objects.
    async fn sources(&self, selection: &Selection, account: &Account) -> Result<Sources, Failure> {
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
                Failure::new(format_args!(
                    "{}: the metadata of {key} is not valid",
                    manifest.place
                ))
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

pub(super) async fn read_whole(
    api: &Api,
    kind: &Kind,
    namespace: &str,
    name: &str,
) -> Result<Option<serde_json::Value>, Failure> {
    let parse =
        |object: String| serde_json::from_str(&object).map_err(crate::client::ApiError::unreadable);
    let found = api.find(Call::get(kind, namespace, name)).await;
    found
        .and_then(|object| object.map(parse).transpose())
        .map_err(|error| {
            let failure = error.failure(kind.group_kind.is_secret());
            failure.within(format_args!("cannot read {}/{name}", kind.name.kind))
        })
}
