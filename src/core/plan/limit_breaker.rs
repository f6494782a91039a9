//! Spares a tenant's remaining namespaces a block whose template keeps using up its budget.

use std::collections::HashMap;

use crate::model::{Failure, Name};

const IN_A_ROW: u8 = 3;

/// By block and tenant, because one tenant's data must not cost another its objects.
#[derive(Default)]
pub(super) struct LimitBreaker(HashMap<(usize, Name), (u8, Failure)>);

impl LimitBreaker {
    /// What the block fails with, untried, in this tenant.
    pub fn tripped(&self, block: usize, tenant: &Name) -> Option<Failure> {
        let (count, failure) = self.0.get(&(block, tenant.clone()))?;
        (*count >= IN_A_ROW).then(|| failure.clone())
    }

    /// Counts a render that used up its budget. Any other starts the count again.
    pub fn note(&mut self, block: usize, tenant: &Name, exhausted: Option<Failure>) {
        let key = (block, tenant.clone());
        let before = self.0.remove(&key).map_or(0, |(count, _)| count);
        self.0
            .extend(exhausted.map(|failure| (key, (before + 1, failure))));
    }
}
