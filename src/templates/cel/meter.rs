//! Counts the work of one evaluation.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use cel::ExecutionError;
use cel::common::types::{CelBytes, CelList, CelMap, CelOptional, CelString};
use cel::common::value::Val;

use super::limits::{self, BYTES_PER_STEP, Limit};
use crate::template::Pattern;

/// A value's allocation, and its slot in a list or a map.
pub const VALUE_STEPS: usize = 2;
/// The smallest hash table.
const MAP_STEPS: usize = 8;
/// A render can give way between its steps. A condition cannot, so it gets less of the slowest work.
const PATTERN_FACTOR: usize = 4;

/// Used by one thread. The library wants its functions to be `Sync` all the same.
#[derive(Default)]
pub struct Meter {
    steps: AtomicUsize,
    passed: OnceLock<Limit>,
    patterns: Mutex<HashMap<String, Arc<Pattern>>>,
}

impl Meter {
    pub fn passed(&self) -> Option<Limit> {
        self.passed.get().copied()
    }

    pub fn work(&self, steps: usize) -> Result<(), ExecutionError> {
        let total = self.steps.load(Ordering::Relaxed).saturating_add(steps);
        self.steps.store(total, Ordering::Relaxed);
        if total > limits::STEPS {
            Err(self.stop(Limit::Steps))
        } else {
            Ok(())
        }
    }

    /// `steps` are as a template counts them.
    pub fn pattern_work(&self, steps: usize) -> Result<(), ExecutionError> {
        self.work(steps.saturating_mul(PATTERN_FACTOR))
    }

    /// Gives the one error that `||`, `&&`, `all` and `exists` do not absorb.
    fn stop(&self, limit: Limit) -> ExecutionError {
        self.passed.get_or_init(|| limit);
        ExecutionError::Interrupted
    }

    /// `None` if the text is not a regular expression. An evaluation compiles each text once.
    pub fn pattern(&self, text: &str) -> Result<Option<Arc<Pattern>>, ExecutionError> {
        let mut patterns = self.patterns.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = patterns.get(text) {
            return Ok(Some(known.clone()));
        }
        let too_large = || self.stop(Limit::Pattern);
        let Some(pattern) = Pattern::compile(text, |steps| self.pattern_work(steps), too_large)?
        else {
            return Ok(None);
        };
        self.work(pattern.bytes / BYTES_PER_STEP)?;
        let pattern = Arc::new(pattern);
        patterns.insert(text.to_owned(), pattern.clone());
        Ok(Some(pattern))
    }
}

/// The steps of copying or comparing the whole value.
pub fn weight(value: &dyn Val) -> usize {
    let inside = if let Some(list) = value.downcast_ref::<CelList>() {
        list.inner().iter().map(|item| weight(item.as_ref())).sum()
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        let entries = map.inner().iter();
        let entries = entries.map(|(key, item)| weight(key.inner()) + weight(item.as_ref()));
        MAP_STEPS + entries.sum::<usize>()
    } else if let Some(optional) = value.downcast_ref::<CelOptional>() {
        optional.inner().map_or(0, weight)
    } else {
        length(value) / BYTES_PER_STEP
    };
    VALUE_STEPS + inside
}

/// The bytes in a string or in bytes, and 0 for any other value.
pub fn length(value: &dyn Val) -> usize {
    let text = value.downcast_ref::<CelString>().map(|text| text.len());
    text.or_else(|| Some(value.downcast_ref::<CelBytes>()?.inner().len()))
        .unwrap_or(0)
}
