//! Connects the resource's machine with the watch of accounts and with the attacher.

use std::sync::{Arc, atomic::Ordering};

use super::live::Live;
use crate::{
    attach::{Ask, Outside},
    engine::{Engine, attacher::Mail},
    index::Handle,
    machine::Machine,
    model::ResourceId,
    watch::{Position, accounts::AccountWatch},
};

pub(super) struct Attaching {
    engine: Arc<Engine>,
    handle: Arc<Handle>,
    accounts: Option<Arc<AccountWatch>>,
    has_asked: bool,
}

impl Attaching {
    pub fn new(engine: Arc<Engine>, handle: Arc<Handle>) -> Self {
        Self {
            engine,
            handle,
            accounts: None,
            has_asked: false,
        }
    }

    pub fn position(&self) -> Option<Position> {
        self.accounts.as_deref().map(AccountWatch::position)
    }

    pub fn match_accounts(
        &mut self,
        machine: &mut Machine<Live>,
        follows: bool,
        is_long_turn: bool,
    ) {
        let (engine, handle) = (&self.engine, &self.handle);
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

            tenant: handle.tab.budget().map(|budget| budget.tenant.clone()),
            is_gone: &is_gone,
            is_long_turn,
        };
        machine.match_accounts(&outside);
    }

    pub fn send(&mut self, ask: Ask) {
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
