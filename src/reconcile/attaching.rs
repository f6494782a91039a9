//! Connects the resource's `Attachment` with the watch of accounts and with the attacher.

use std::sync::{Arc, atomic::Ordering};

use crate::{
    attach::{Ask, Attachment, News, Outside},
    engine::{Engine, attacher::Mail},
    index::Handle,
    model::ResourceId,
    objects::{Context, Objects},
    watch::{Position, accounts::AccountWatch},
};

pub(super) struct Attaching {
    engine: Arc<Engine>,
    handle: Arc<Handle>,
    accounts: Option<Arc<AccountWatch>>,
    has_asked: bool,
    pub attachment: Attachment,
}

impl Attaching {
    pub fn new(engine: Arc<Engine>, handle: Arc<Handle>) -> Self {
        Self {
            engine,
            handle,
            accounts: None,
            has_asked: false,
            attachment: Attachment::default(),
        }
    }

    pub fn position(&self) -> Option<Position> {
        self.accounts.as_deref().map(AccountWatch::position)
    }

    /// Sends what the resource has to ask, and returns the other news.
    pub fn review(
        &mut self,
        cx: &Context,
        objects: &mut Objects,
        may_write: bool,
        is_long_turn: bool,
    ) -> News {
        let (engine, handle) = (&self.engine, &self.handle);
        let follows = self.attachment.follows_accounts(cx);
        // Before the snapshot is read, so that no later event is missed.
        handle.follows_accounts.store(follows, Ordering::SeqCst);
        self.accounts = follows.then(|| {
            self.accounts
                .take()
                .unwrap_or_else(|| engine.watch_accounts())
        });
        let is_gone = |other: &ResourceId| {
            other.group() == handle.id.group() && engine.index.directory.get(other).is_none()
        };
        let outside = Outside {
            accounts: self
                .accounts
                .as_deref()
                .map(AccountWatch::accounts)
                .unwrap_or_default(),
            may_write: may_write && !cx.is_cordoned(),
            tenant: handle.tab.budget().map(|budget| budget.tenant.clone()),
            is_gone: &is_gone,
            is_long_turn,
        };
        let mut news = self.attachment.review(cx, objects, &outside);
        news.asks.drain(..).for_each(|ask| self.send(ask));
        news
    }

    fn send(&mut self, ask: Ask) {
        self.has_asked = true;
        self.engine
            .attacher
            .send(Mail::Ask(self.handle.clone(), ask, self.accounts.clone()));
    }
}

impl Drop for Attaching {
    fn drop(&mut self) {
        if self.has_asked {
            self.send(Ask::Nothing);
        }
    }
}
