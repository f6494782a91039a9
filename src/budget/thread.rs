//! A thread that tenants take turns on.

use std::{sync::Arc, time::Duration};

use arc_swap::ArcSwap;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub(super) struct Thread {
    first_in_line: Arc<Semaphore>,
    free: ArcSwap<Semaphore>,
}

pub(super) async fn acquire(semaphore: Arc<Semaphore>) -> OwnedSemaphorePermit {
    semaphore.acquire_owned().await.expect("it is never closed")
}

impl Default for Thread {
    fn default() -> Self {
        Self {
            first_in_line: Arc::new(Semaphore::new(1)),
            free: ArcSwap::from_pointee(Semaphore::new(1)),
        }
    }
}

impl Thread {
    pub async fn take(&self, patience: Duration) -> OwnedSemaphorePermit {
        let _first = acquire(self.first_in_line.clone()).await;
        loop {
            match tokio::time::timeout(patience, acquire(self.free.load_full())).await {
                Ok(permit) => return permit,
                Err(_) => self.free.store(Arc::new(Semaphore::new(1))),
            }
        }
    }
}
