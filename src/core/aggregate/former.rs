//! An item that a target used to want. It holds only what an entry of the status can store, so
//! that a restart changes no verdict.

use crate::{
    api::status::ProcessedItem,
    model::{
        Name,
        marks::{Manager, Owner},
        quick_hash,
    },
    plan::Item,
};

#[derive(Clone, Debug)]
pub struct Former {
    pub token: u64,
    pub place: Name,
    pub tenant: Name,
    pub origin: Name,
    /// The generation that last wanted the item. `None` once an edit may have moved it elsewhere.
    pub generation: Option<i64>,
    /// The number of the plan that dropped the item.
    pub dropped_in: u32,
}

impl Former {
    pub fn of(item: &Item, generation: i64, dropped_in: u32) -> Self {
        Self {
            token: item.token,
            place: item.place.clone(),
            tenant: item.tenant.clone(),
            origin: item.origin.clone(),
            generation: Some(generation),
            dropped_in,
        }
    }

    /// Counts as dropped by the first plan, unless that plan wants it again.
    pub fn listed(item: &ProcessedItem, owner: Owner, generation: Option<i64>) -> Self {
        let ProcessedItem {
            namespace,
            tenant,
            origin,
            ..
        } = item;
        let manager = Manager {
            owner,
            namespace,
            tenant,
            origin,
        }
        .name();
        Self {
            token: quick_hash(manager.as_str()),
            place: namespace.as_str().into(),
            tenant: tenant.as_str().into(),
            origin: origin.as_str().into(),
            generation,
            dropped_in: 1,
        }
    }
}
