//! One watch on every ServiceAccount, for as long as a resource attaches pull secrets to any.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Instant,
};

use arc_swap::ArcSwap;

use super::{Feeds, Health, Mirror, Position, RunningFeed, Update, shared::Shared};
use crate::{
    attach::{Account, AccountKey, Accounts, account_kind},
    client::Collection,
    index::{Index, Message},
    model::cluster::Member,
    plan::Lookup,
};

#[derive(Default)]
pub struct AccountWatches(Shared<(), AccountWatch>);

pub struct AccountWatch {
    snapshot: Arc<ArcSwap<(Health, Accounts)>>,
    feed: RunningFeed,
}

impl AccountWatches {
    /// `tell_attacher` hears of every event. A resource hears of those that can change its wishes.
    pub fn get(
        &self,
        feeds: &Feeds,
        index: &Arc<Index>,
        tell_attacher: impl Fn(Option<AccountKey>) + Send + 'static,
    ) -> Arc<AccountWatch> {
        self.0.get(&(), || {
            let (snapshot, started) = (Arc::new(ArcSwap::default()), crate::clock::now());
            let (writer, index) = (snapshot.clone(), index.clone());
            let store = Mirror::new(Account::decode, move |update: Update<Account>| {
                if let Some(versions) = take_in(&writer, started, update) {
                    tell_attacher(versions.first().map(|account| account.key.clone()));
                    tell_resources(&index, &versions);
                }
            });
            let feed = feeds.start("account", Collection::all(account_kind()), store, None);
            AccountWatch { snapshot, feed }
        })
    }
}

impl AccountWatch {
    pub fn accounts(&self) -> Lookup<Accounts> {
        match &**self.snapshot.load() {
            (Health::Synced, accounts) => Lookup::Ready(accounts.clone()),
            (Health::Denied(cause) | Health::Failing(cause), _) => {
                Lookup::Failed(cause.within("cannot watch ServiceAccounts"))
            }
            (Health::Syncing | Health::Gone, _) => Lookup::Pending,
        }
    }

    pub fn position(&self) -> Position {
        self.feed.position.clone()
    }
}

/// Returns the versions of the one account that has changed, or none if any may have.
fn take_in(
    snapshot: &ArcSwap<(Health, Accounts)>,
    started: Instant,
    update: Update<Account>,
) -> Option<Vec<Arc<Account>>> {
    let (health, mut accounts) = <(Health, Accounts)>::clone(&snapshot.load());
    let (health, touched) = match update {
        Update::Changed { pairs, listed, .. } => {
            for (old, new) in &pairs {
                new.as_ref()
                    .or(old.as_ref())
                    .inspect(|account| accounts.set(&account.key, new.clone()));
            }
            (Health::Synced, pairs.into_iter().next().filter(|_| !listed))
        }
        Update::Failed(error) => (
            Some(health.after(error, false, started)).filter(|after| *after != health)?,
            None,
        ),
        Update::Watching => return None,
    };
    snapshot.store(Arc::new((health, accounts)));
    Some(
        touched
            .into_iter()
            .flat_map(|(old, new)| old.into_iter().chain(new))
            .collect(),
    )
}

fn tell_resources(index: &Index, versions: &[Arc<Account>]) {
    let concerned = match versions {
        [] => index.directory.all(),
        [old, new] if old.same_state(new) => return,
        [first, ..] => {
            let namespace = [Member::Namespace(first.key.0.clone())];
            let mut concerned = index.listeners.concerned(&namespace, None, []);
            let holders = versions.iter().flat_map(|account| account.holders());
            concerned.extend(holders.filter_map(|resource| index.directory.get(resource)));
            concerned.sort_by(|a, b| a.id.cmp(&b.id));
            concerned.dedup_by(|a, b| a.id == b.id);
            concerned
        }
    };
    for handle in concerned
        .iter()
        .filter(|handle| handle.follows_accounts.load(Ordering::SeqCst))
    {
        handle.send(Message::Account(
            versions.first().map(|account| account.key.clone()),
        ));
    }
}
