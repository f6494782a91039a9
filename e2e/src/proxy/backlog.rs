//! Watches that fall behind, and lose nothing.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use tokio::sync::watch;

use super::Call;
use crate::wait::eventually;

/// Holds back the events of some watches. Dropping it delivers them, in order.
#[must_use]
pub struct Backlog {
    dam: Arc<Dam>,
    _standing: watch::Sender<()>,
}

/// The proxy's side of a [`Backlog`].
pub(super) struct Dam {
    matches: Box<dyn Fn(&Call) -> bool + Send + Sync>,
    standing: watch::Receiver<()>,
    reached: AtomicBool,
}

impl Backlog {
    pub(super) fn new(matches: impl Fn(&Call) -> bool + Send + Sync + 'static) -> (Self, Arc<Dam>) {
        let (sender, standing) = watch::channel(());
        let dam = Arc::new(Dam {
            matches: Box::new(matches),
            standing,
            reached: AtomicBool::new(false),
        });
        let backlog = Self {
            dam: dam.clone(),
            _standing: sender,
        };
        (backlog, dam)
    }

    /// Waits until an event is being held back.
    pub async fn wait_held(&self) {
        eventually("an event to be held back", async || {
            self.dam.reached.load(SeqCst)
        })
        .await;
    }
}

impl Dam {
    /// Returns once the next piece of the reply to `call` may go on.
    pub async fn pass(&self, call: &Call) {
        if call.is_watch() && (self.matches)(call) {
            self.reached.store(true, SeqCst);
            // Nothing is ever sent, so this ends when the sender is dropped.
            let _ = self.standing.clone().changed().await;
        }
    }
}
