//! Spares the remaining targets a template that keeps running into a limit.

use std::time::Duration;

use super::TargetPlan;
use crate::model::{Failure, FailureKind};

const IN_A_ROW: u8 = 3;
/// A failure that comes sooner is cheap enough to find for each target.
const SLOW: Duration = Duration::from_millis(40);

#[derive(Default)]
pub struct Runaways {
    in_a_row: u8,
    last: Option<Failure>,
}

impl Runaways {
    /// What further targets fail with, untried.
    pub fn verdict(&self) -> Option<Failure> {
        self.last.clone().filter(|_| self.in_a_row >= IN_A_ROW)
    }

    pub fn note(&mut self, plan: Option<&TargetPlan>, took: Duration) {
        let mut failures = plan.into_iter().flat_map(|plan| &plan.failures);
        self.last = failures
            .find(|failure| failure.kind == FailureKind::Limit && took > SLOW)
            .cloned();
        self.in_a_row = if self.last.is_some() {
            self.in_a_row + 1
        } else {
            0
        };
    }
}
