//! Watches are not ordered among each other: a namespace that was created before a resource can
//! reach us long after it. So a new generation gets its verdict only once they have caught up.

use futures::{
    FutureExt,
    future::{BoxFuture, join_all},
};

use crate::{model::Version, watch::Position};

#[derive(Default)]
pub(super) struct CatchUp {
    /// The version of the resource that the watches have yet to be checked against.
    wanted: Option<Version>,
    in_flight: usize,
}

impl CatchUp {
    pub fn require(&mut self, version: Option<Version>) {
        self.wanted = version;
    }

    pub fn is_done(&self) -> bool {
        self.wanted.is_none() && self.in_flight == 0
    }

    /// Call `finish` when the future has completed.
    pub fn start(
        &mut self,
        positions: impl FnOnce() -> Vec<Position>,
    ) -> Option<BoxFuture<'static, ()>> {
        let version = self.wanted.take()?;
        self.in_flight += 1;
        Some(
            join_all(positions().iter().map(|position| position.reach(&version)))
                .map(drop)
                .boxed(),
        )
    }

    pub fn finish(&mut self) {
        self.in_flight -= 1;
    }
}
