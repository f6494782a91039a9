//! The order in which resources win a field that several want.

use std::{cmp::Reverse, sync::Arc};

use crate::model::{ResourceId, marks::Owner};

#[derive(Debug, PartialEq, Eq)]
pub struct Rank {
    pub id: ResourceId,
    pub owner: Owner,
    pub force: bool,
    pub created_at: Arc<str>,
    /// A dependency that loses to this resource holds up no dependant by that.
    pub depends_on: Vec<ResourceId>,
}

impl Rank {
    /// The winner sorts first: global before tenant, then `force`, then age, then name.
    pub fn order(&self) -> impl Ord {
        (
            Reverse(self.id.is_global()),
            Reverse(self.force),
            &self.created_at,
            &self.id,
        )
    }
}
