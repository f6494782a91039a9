//! One watch on every ServiceAccount, for as long as a resource attaches pull secrets to any.

use std::{sync::Arc, time::Instant};

use arc_swap::ArcSwap;

use super::{
    Feeds, Health, Mirror, Position, RunningFeed, Update,
    cluster::LiveCluster,
    shared::{Roster, Shared},
};
use crate::{
    attach::{Account, Accounts, account_kind},
    client::Collection,
    index::{Handle, Message},
};

#[derive(Default)]
pub struct AccountWatches(Shared<(), Watch>);

struct Watch {
    state: Arc<State>,
    feed: RunningFeed,
}

#[derive(Default)]
struct State {
    snapshot: ArcSwap<(Health, Accounts)>,
    subscribers: Roster<Subscriber>,
}

struct Subscriber(Arc<Handle>);

/// Keeps the watch running, and its messages coming.
pub struct AccountWatch {
    watch: Arc<Watch>,
    _subscription: Arc<Subscriber>,
}

impl AccountWatches {
    pub fn subscribe(
        &self,
        feeds: &Feeds,
        cluster: &Arc<LiveCluster>,
        handle: &Arc<Handle>,
    ) -> AccountWatch {
        let watch = self.0.get(&(), || {
            let (state, cluster, started) = (
                Arc::new(State::default()),
                cluster.clone(),
                crate::clock::now(),
            );
            let writer = state.clone();
            let store = Mirror::new(Account::decode, move |update: Update<Account>| {
                writer.update(&cluster, started, update)
            });
            Watch {
                feed: feeds.start("account", Collection::all(account_kind()), store, None),
                state,
            }
        });
        AccountWatch {
            _subscription: watch.state.subscribers.add(Subscriber(handle.clone())),
            watch,
        }
    }
}

impl AccountWatch {
    pub fn snapshot(&self) -> Arc<(Health, Accounts)> {
        self.watch.state.snapshot.load_full()
    }

    pub fn position(&self) -> Position {
        self.watch.feed.position.clone()
    }
}

impl State {
    fn update(&self, cluster: &LiveCluster, started: Instant, update: Update<Account>) {
        let (health, mut accounts) = <(Health, Accounts)>::clone(&self.snapshot.load());
        let (health, touched) = match update {
            Update::Changed { pairs, listed, .. } => {
                for (old, new) in &pairs {
                    new.as_ref()
                        .or(old.as_ref())
                        .inspect(|account| accounts.set(&account.key, new.clone()));
                }
                (Health::Synced, pairs.into_iter().next().filter(|_| !listed))
            }
            Update::Failed(error) => match health.after(error, false, started) {
                after if after == health => return,
                after => (after, None),
            },
            Update::Watching => return,
        };
        self.snapshot.store(Arc::new((health, accounts)));

        let versions: Vec<_> = touched
            .into_iter()
            .flat_map(|(old, new)| old.into_iter().chain(new))
            .collect();
        if matches!(versions.as_slice(), [old, new] if old.same_state(new)) {
            return;
        }
        let (key, cluster) = (
            versions.first().map(|account| &account.key),
            cluster.snapshot(),
        );
        for subscriber in self.subscribers.snapshot() {
            let handle = &subscriber.0;

            // One tenant's accounts must not keep another's resources busy.
            let is_concerned =
                handle
                    .id
                    .namespace()
                    .zip(key)
                    .is_none_or(|(home, (namespace, _))| {
                        cluster.tenant_of(home) == cluster.tenant_of(namespace)
                            || versions
                                .iter()
                                .any(|account| !account.record_of(&handle.id).is_empty())
                    });
            if is_concerned {
                handle.send(Message::Account(key.cloned()));
            }
        }
    }
}
