//! How far a watch has got.
//!
//! A watch says nothing while nothing changes, so its last version cannot tell a quiet watch from
//! one that lags. A list of metadata can: the watch has caught up once it has the same objects.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, oneshot};

use crate::{
    client::{Api, Collection},
    clock,
    model::{Version, observed::Metadata, quick_hash},
};

/// A watch that is still behind after this long is replaced by a new list.
const PATIENCE: Duration = Duration::from_secs(2);
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// The pause between two lists, as a multiple of the time that one takes. All who ask meanwhile
/// share the next.
const PAUSE_FACTOR: u32 = 3;
/// A list of thousands takes the server's time from replication, so those come less often.
const PAUSE_PER_OBJECT: Duration = Duration::from_millis(3);
const LARGE_PAUSE_FACTOR: u32 = 10;
const LONGEST_LARGE_PAUSE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Position {
    shared: Arc<Shared>,
    questions: mpsc::UnboundedSender<Question>,
    /// How long anyone waits for an answer.
    patience: Option<Duration>,
}

/// Dropping the sender answers it.
type Question = (Instant, oneshot::Sender<()>);
pub(super) type Questions = mpsc::UnboundedReceiver<Question>;

#[derive(Default)]
struct Shared {
    seen: Mutex<Inventory>,
    overdue: Notify,
}

/// The objects of a collection at one point in time.
#[derive(Default)]
pub(super) struct Inventory {
    /// Hashes: of each object's namespace and name, and of its version.
    objects: HashMap<u64, u64>,
    /// Zero if it is no number.
    version: u64,
    /// When the list that it started from was asked for.
    listed_at: Option<Instant>,
}

impl Inventory {
    pub fn begin() -> Self {
        Self {
            listed_at: Some(clock::now()),
            ..Self::default()
        }
    }

    pub fn note(&mut self, metadata: &Metadata, exists: bool) {
        let key = quick_hash((&metadata.namespace, &metadata.name));
        match exists {
            true => self
                .objects
                .insert(key, quick_hash(&metadata.resource_version)),
            false => self.objects.remove(&key),
        };
    }

    pub fn reach(&mut self, version: &str) {
        self.version = Version::parse(version).number().unwrap_or_default();
    }

    /// For a watch that is refused, and so is not waited for.
    pub fn give_up(&mut self) {
        self.version = u64::MAX;
    }

    fn covers(&self, listed: &Self) -> bool {
        listed.version != 0 && self.version >= listed.version
            || self.listed_at > listed.listed_at
            || self.objects == listed.objects
    }
}

impl Position {
    /// For a watch that consists of others, and answers by asking those.
    pub(super) fn of_several() -> (Self, Questions) {
        let (questions, asked) = mpsc::unbounded_channel();
        (
            Self {
                shared: Arc::default(),
                questions,
                patience: None,
            },
            asked,
        )
    }

    /// For a server whose outage must hold up nothing.
    pub(super) fn within(self, patience: Duration) -> Self {
        Self {
            patience: Some(patience),
            ..self
        }
    }

    /// The future answers `reach` for as long as it is polled.
    pub(super) fn new(api: Api, collection: Collection) -> (Self, impl Future<Output = ()>) {
        let (position, mut asked) = Self::of_several();
        let shared = position.shared.clone();
        let collection = Collection {
            metadata_only: true,
            page_size: 2000,
            ..collection
        };
        let answer = async move {
            while let Some(first) = asked.recv().await {
                let waiting: Vec<_> = std::iter::once(first)
                    .chain(std::iter::from_fn(|| asked.try_recv().ok()))
                    .collect();
                let Some((mut listed, took)) = list(&api, &collection).await else {
                    continue;
                };
                shared.catch_up_with(&listed).await;
                drop(waiting);
                let pause = pause_after(std::mem::take(&mut listed.objects).len(), took);
                tokio::time::sleep(pause).await;
            }
        };
        (position, answer)
    }

    /// Completes once the watch has delivered every change made before `since`. Versions cannot tell
    /// that, since those of two kinds may come from different etcds.
    pub fn reach(&self, since: Instant) -> impl Future<Output = ()> + use<> {
        let (question, answered) = oneshot::channel();
        let seen = self.shared.seen.lock();
        if seen.version != u64::MAX && seen.listed_at.is_none_or(|at| at <= since) {
            // A watch that has ended drops the question, which answers it.
            let _ = self.questions.send((since, question));
        }
        let patience = self.patience;
        async move {
            match patience {
                Some(patience) => _ = tokio::time::timeout(patience, answered).await,
                None => _ = answered.await,
            }
        }
    }

    /// For the watch, after its store has taken a change in.
    pub(super) fn update(&self, change: impl FnOnce(&mut Inventory)) {
        change(&mut self.shared.seen.lock());
    }

    pub(super) async fn overdue(&self) {
        self.shared.overdue.notified().await;
    }
}

impl Shared {
    async fn catch_up_with(&self, listed: &Inventory) {
        let (mut pause, mut deadline) = (FIRST_PAUSE, Some(clock::now() + PATIENCE));
        while !self.seen.lock().covers(listed) {
            if deadline
                .take_if(|deadline| *deadline <= clock::now())
                .is_some()
            {
                self.overdue.notify_one();
                pause = FIRST_PAUSE;
            }
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }
}

fn pause_after(objects: usize, took: Duration) -> Duration {
    let for_size = (PAUSE_PER_OBJECT * objects as u32).min(LARGE_PAUSE_FACTOR * took);
    LONGEST_PAUSE
        .min(PAUSE_FACTOR * took)
        .max(for_size.min(LONGEST_LARGE_PAUSE))
}

/// `None` if the list is refused. The watch then fails too, and reports that.
async fn list(api: &Api, collection: &Collection) -> Option<(Inventory, Duration)> {
    loop {
        let (mut listed, started) = (Inventory::begin(), clock::now());
        match api
            .list(collection, |object| {
                Metadata::of(object)
                    .iter()
                    .for_each(|metadata| listed.note(metadata, true))
            })
            .await
        {
            Ok(version) => {
                listed.reach(&version);
                return Some((listed, clock::now() - started));
            }
            Err(error) if error.is_transient() || error.code == 410 => {
                tokio::time::sleep(LONGEST_PAUSE).await
            }
            Err(_) => return None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_list_that_is_both_long_and_slow_waits_more_than_a_second() {
        for (objects, took, pause) in [
            (5, 10, 30),
            (5, 2000, 1000),
            (10_000, 50, 500),
            (2000, 1000, 6000),
            (10_000, 2000, 10_000),
        ] {
            assert_eq!(
                pause_after(objects, Duration::from_millis(took)),
                Duration::from_millis(pause)
            );
        }
    }
}
