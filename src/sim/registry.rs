//! Stands in for the registry that `verifyImages` asks.

use std::{collections::BTreeSet, time::Duration};

use super::{fields::SECRET_MARKER, seam::Pull};

pub struct Registry {
    /// The versions of the password that it refuses.
    pub refused: BTreeSet<u8>,
    pub latency: Duration,
    pub checks: usize,
}

impl Default for Registry {
    fn default() -> Self {
        Self {
            refused: [8].into(),
            latency: Duration::from_millis(40),
            checks: 0,
        }
    }
}

impl Registry {
    pub fn answer(&mut self, password: &str) -> Pull {
        self.checks += 1;
        let is_it = |version| password == format!("{SECRET_MARKER}{version}");
        match self.refused.iter().any(is_it) {
            true => Pull::Refused("the registry answers 401 Unauthorized".into()),
            false => Pull::Allowed,
        }
    }
}
