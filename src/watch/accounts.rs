//! One watch on every ServiceAccount, for as long as a resource attaches pull secrets to any.

use std::{
    collections::HashMap,
    sync::{Arc, Weak, atomic::Ordering},
    time::Instant,
};

use arc_swap::ArcSwap;
use parking_lot::Mutex;

use super::{Feeds, Health, Mirror, Position, RunningFeed, Update, shared::Shared};
use crate::{
    attach::{Account, AccountKey, Accounts, account_kind},
    budget::{Budget, Charge, Holding, Tab},
    client::Collection,
    index::Index,
    machine::News,
    model::{Name, cluster::Member},
    plan::Lookup,
};

/// An account with the names of about 20 resources. What is beyond counts against its tenant's memory.
const USUAL_BYTES: usize = 4 * 1024;

/// An account, and what it holds of its tenant's budget for as long as it is cached.
struct Cached(
    Arc<Account>,
    #[expect(dead_code, reason = "held for its drop")] Option<Arc<Mutex<Charge>>>,
);

/// By tenant and account. A new version is decoded while the old one is still cached, so the two
/// share a charge. With one each, our own write would put an account over a budget that it fits.
#[derive(Default)]
struct Charges(Mutex<HashMap<(Name, AccountKey), WeakCharge>>);

type WeakCharge = Weak<Mutex<Charge>>;

impl Charges {
    fn of(&self, key: &AccountKey, budget: Arc<Budget>) -> Arc<Mutex<Charge>> {
        let mut all = self.0.lock();
        if all.len() == all.capacity() {
            all.retain(|_, charge| charge.strong_count() > 0);
        }
        let known = all.entry((budget.tenant.clone(), key.clone())).or_default();
        known.upgrade().unwrap_or_else(|| {
            let tab = Arc::new(Tab::default());
            tab.assign(budget);
            let charge = Arc::new(Mutex::new(tab.charge(Holding::Memory)));
            *known = Arc::downgrade(&charge);
            charge
        })
    }
}

impl Cached {
    fn decode(
        object: &str,
        charges: &Charges,
        budget_of: impl Fn(&Name) -> Arc<Budget>,
    ) -> serde_json::Result<Self> {
        let mut account = Account::decode(object)?;
        let charge = account.bytes().checked_sub(USUAL_BYTES).and_then(|more| {
            let charge = charges.of(&account.key, budget_of(&account.key.0));
            let fits = charge.lock().set(more);
            fits.map_err(|refusal| account.shed(refusal)).ok()?;
            Some(charge)
        });
        Ok(Self(Arc::new(account), charge))
    }
}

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
        budget_of: impl Fn(&Name) -> Arc<Budget> + Send + 'static,
        tell_attacher: impl Fn(Option<AccountKey>) + Send + 'static,
    ) -> Arc<AccountWatch> {
        self.0.get(&(), || {
            let (snapshot, started) = (Arc::new(ArcSwap::default()), crate::clock::now());
            let (writer, index) = (snapshot.clone(), index.clone());
            let charges = Charges::default();
            let decode = move |object: &str| Cached::decode(object, &charges, &budget_of);
            let store = Mirror::new(decode, move |update: Update<Cached>| {
                if let Some(versions) = take_in(&writer, started, update) {
                    tell_attacher(versions.first().map(|account| account.key.clone()));
                    tell_resources(&index, &versions);
                }
            });
            let feed = feeds.start_everywhere("account", Collection::all(account_kind()), store);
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
    update: Update<Cached>,
) -> Option<Vec<Arc<Account>>> {
    let (health, mut accounts) = <(Health, Accounts)>::clone(&snapshot.load());
    let (health, touched) = match update {
        Update::Changed { pairs, listed, .. } => {
            let account = |cached: Option<Arc<Cached>>| cached.map(|cached| cached.0.clone());
            let pairs = Vec::from_iter(
                pairs
                    .into_iter()
                    .map(|(old, new)| (account(old), account(new))),
            );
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
        handle.send(News::Account(
            versions.first().map(|account| account.key.clone()),
        ));
    }
}
