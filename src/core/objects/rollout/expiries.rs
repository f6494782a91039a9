//! When the certificates that a resource copies expire.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::source_of;
use crate::{model::Name, plan::Item};

/// Each becomes a series of a metric, and a tenant chooses how many sources it has.
const TOLD: usize = 100;

/// How many items have a certificate of each expiry and source.
#[derive(Default)]
pub struct Expiries(BTreeMap<(Timestamp, Name), usize>);

impl Expiries {
    pub(super) fn count(&mut self, item: &Item, present: bool) {
        let Some(expires) = item.content.credential.as_ref().and_then(|it| it.expires) else {
            return;
        };
        let key = (expires, source_of(item));
        match (self.0.remove(&key).unwrap_or_default(), present) {
            (count, true) => _ = self.0.insert(key, count + 1),
            (count @ 2.., false) => _ = self.0.insert(key, count - 1),
            _ => {}
        }
    }

    /// The sources that expire first, each once.
    pub fn earliest(&self) -> Vec<(Name, Timestamp)> {
        let mut found = Vec::<(Name, Timestamp)>::new();
        for (expires, source) in self.0.keys() {
            if found.len() == TOLD {
                break;
            } else if found.iter().all(|(known, _)| known != source) {
                found.push((source.clone(), *expires));
            }
        }
        found
    }
}
