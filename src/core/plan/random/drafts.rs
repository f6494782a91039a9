//! Remembers values that were costly to make or to check, and those that are not stored yet.
//!
//! Objects that share a value are written one by one. A plan that is made in between must give
//! the second what the first got, even if that cannot be read back from it.

use std::{
    collections::HashMap,
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
};

use serde_json::Value;

use super::fields::Field;
use crate::model::quick_hash;

/// The values of one generator's fields in one target. It lives as long as a plan holds it.
#[derive(Debug)]
pub struct Draft {
    pub(in crate::plan) values: Vec<Value>,
    /// A hash of what each field had in the cluster when the draft was last used.
    seen: Vec<AtomicU64>,
    bytes: usize,
    bytes_alive: Arc<AtomicUsize>,
}

impl Drop for Draft {
    fn drop(&mut self) {
        self.bytes_alive.fetch_sub(self.bytes, Relaxed);
    }
}

#[derive(Default)]
pub struct Drafts {
    by_recipe: HashMap<u64, Weak<Draft>>,
    sweep_at: usize,
    bytes_alive: Arc<AtomicUsize>,
}

impl Drafts {
    pub fn bytes(&self) -> usize {
        self.bytes_alive.load(Relaxed)
    }

    /// The draft for this recipe, unless a random field has changed other than by its being written.
    pub fn find(&self, recipe: u64, fields: &[Field]) -> Option<Arc<Draft>> {
        let draft = self.by_recipe.get(&recipe)?.upgrade()?;
        let is_current =
            fields
                .iter()
                .zip(&draft.values)
                .zip(&draft.seen)
                .all(|((field, value), seen)| {
                    !field.random
                        || field.live.as_ref() == Some(value)
                        || quick_hash(&field.live) == seen.load(Relaxed)
                });
        if !is_current {
            return None;
        }
        for (field, seen) in fields.iter().zip(&draft.seen) {
            seen.store(quick_hash(&field.live), Relaxed);
        }
        Some(draft)
    }

    pub fn add(&mut self, recipe: u64, fields: &[Field], values: Vec<Value>) -> Arc<Draft> {
        let size = |value: &Value| 2 * size_of::<Value>() + value.to_string().len();
        let draft = Arc::new(Draft {
            seen: fields
                .iter()
                .map(|field| quick_hash(&field.live).into())
                .collect(),
            bytes: values.iter().map(size).sum(),
            bytes_alive: self.bytes_alive.clone(),
            values,
        });
        self.bytes_alive.fetch_add(draft.bytes, Relaxed);
        if self.by_recipe.len() >= self.sweep_at {
            self.by_recipe.retain(|_, draft| draft.strong_count() > 0);
            self.sweep_at = 2 * self.by_recipe.len() + 8;
        }
        self.by_recipe.insert(recipe, Arc::downgrade(&draft));
        draft
    }
}
