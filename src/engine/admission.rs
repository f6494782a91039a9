//! Follows what the keeper of the table reads: the table, the mutating policy and its binding.

use std::{sync::Arc, time::Duration};

use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::Engine;
use crate::{
    attach::{Former, Keeper, Table, former_collection},
    client::{Collection, back_off},
    clock,
    model::Kind,
    plan::Lookup,
    watch::{Health, Mirror, RunningFeed, Update},
};

enum Seen {
    Table(Lookup<Option<Table>>),
    /// Whether the policy, or at 1 its binding, exists.
    Policy(usize, Lookup<bool>),
    Former(Vec<Former>),
}

pub(super) struct Watches {
    seen: mpsc::UnboundedReceiver<Seen>,
    policy: [Lookup<bool>; 2],
    _running: Option<(Vec<RunningFeed>, AbortOnDropHandle<()>)>,
}

impl Watches {
    /// Without `--pull-secret-policy` it watches nothing.
    pub fn start(engine: &Arc<Engine>) -> Self {
        let (sender, seen) = mpsc::unbounded_channel();
        let _running = engine.settings.pull_secret_policy.as_ref().map(|name| {
            let table = (Table::kind(), Table::name_for(name));
            let mut feeds = vec![follow(
                engine,
                table,
                Table::decode,
                sender.clone(),
                Seen::Table,
            )];
            for at in 0..2 {
                let seen =
                    move |found: Lookup<Option<()>>| Seen::Policy(at, found.map(|it| it.is_some()));
                match &engine.policy_kinds {
                    Some(kinds) => feeds.push(follow(
                        engine,
                        (kinds[at].clone(), name.clone()),
                        |_| Ok(()),
                        sender.clone(),
                        seen,
                    )),
                    None => _ = sender.send(seen(Lookup::Ready(None))),
                }
            }
            let engine = engine.clone();
            let listing = async move { _ = sender.send(Seen::Former(list_former(&engine).await)) };
            (feeds, AbortOnDropHandle::new(tokio::spawn(listing)))
        });
        Self {
            seen,
            policy: Default::default(),
            _running,
        }
    }

    /// Waits for the next change, and tells the keeper. It may be cancelled.
    pub async fn pass_on(&mut self, keeper: &mut Keeper) {
        match self.seen.recv().await {
            None => std::future::pending().await,
            Some(Seen::Table(table)) => keeper.table_changed(table),
            Some(Seen::Former(former)) => keeper.carry_over(former),
            Some(Seen::Policy(at, exists)) => {
                self.policy[at] = exists;
                keeper.policy_changed(match &self.policy {
                    [Lookup::Ready(true), other] | [other, _] => other.clone(),
                });
            }
        }
    }
}

/// Watches one cluster-scoped object. A kind that is not served has none.
fn follow<T: Clone + Send + Sync + 'static>(
    engine: &Engine,
    (kind, name): (Arc<Kind>, String),
    decode: impl Fn(&str) -> serde_json::Result<T> + Send + 'static,
    sender: mpsc::UnboundedSender<Seen>,
    seen: impl Fn(Lookup<Option<T>>) -> Seen + Send + 'static,
) -> RunningFeed {
    let (mut health, started) = (Health::Syncing, clock::now());
    let what = format!("cannot watch {} {name}", kind.name.kind);
    let store = Mirror::new(decode, move |update: Update<T>| {
        let found = match update {
            Update::Changed { all, .. } => {
                health = Health::Synced;
                Lookup::Ready(all.values().next().map(|object| T::clone(object)))
            }
            Update::Failed(error) => {
                health = health.after(error, false, started);
                match &health {
                    Health::Gone => Lookup::Ready(None),
                    Health::Denied(cause) | Health::Failing(cause) => {
                        Lookup::Failed(cause.within(&what))
                    }
                    Health::Syncing | Health::Synced => return,
                }
            }
            Update::Watching => return,
        };
        let _ = sender.send(seen(found));
    });
    let named = Collection {
        name: Some(name.into()),
        ..Collection::all(kind)
    };
    engine.feeds.start("admission", named, store, None)
}

/// Where their CRD is absent, or we may not list them, there are none to carry over.
async fn list_former(engine: &Engine) -> Vec<Former> {
    let (kind, labels) = former_collection(&engine.settings.api_group);
    let collection = Collection {
        labels,
        ..Collection::all(kind)
    };
    let mut tries = 0;
    loop {
        let mut found = Vec::new();
        match engine
            .api
            .list(&collection, |object| found.extend(Former::decode(object)))
            .await
        {
            Err(error) if error.is_transient() => tries += 1,
            _ => return found,
        }
        tokio::time::sleep(back_off(tries, Duration::from_secs(10))).await;
    }
}
