//! What is to be looked at again, and what the rest waits for. Replicas and accounts each have one.

use std::{collections::BTreeSet, hash::Hash};

use indexmap::IndexSet;

/// `W` is what a `K` can wait for.
pub struct Schedule<W, K> {
    /// A key that has moved on stays here until its wait ends. Looking at it again is harmless.
    waits: BTreeSet<(W, Option<K>)>,
    due: IndexSet<K>,
}

impl<W, K> Default for Schedule<W, K> {
    fn default() -> Self {
        Self {
            waits: BTreeSet::new(),
            due: IndexSet::new(),
        }
    }
}

impl<W: Clone + Ord, K: Clone + Ord + Hash> Schedule<W, K> {
    pub fn make_due(&mut self, key: &K) {
        self.due.insert(key.clone());
    }

    pub fn has_due(&self) -> bool {
        !self.due.is_empty()
    }

    /// Each key once, in the order in which they became due.
    pub fn take_due(&mut self) -> IndexSet<K> {
        std::mem::take(&mut self.due)
    }

    pub fn wait(&mut self, wait: W, key: &K) {
        self.waits.insert((wait, Some(key.clone())));
    }

    /// The least of all waits.
    pub fn first(&self) -> Option<&W> {
        self.waits.first().map(|(wait, _)| wait)
    }

    /// The waits from `first` on, each as often as it is awaited.
    pub fn waits_from(&self, first: &W) -> impl Iterator<Item = &W> + use<'_, W, K> {
        self.waits
            .range((first.clone(), None)..)
            .map(|(wait, _)| wait)
    }

    pub fn is_awaited(&self, wait: &W) -> bool {
        self.waits_from(wait).next() == Some(wait)
    }

    /// Makes due whatever waits for this, and returns it.
    pub fn wake(&mut self, wait: &W) -> Vec<K> {
        let mut woken = Vec::new();
        while let Some(row @ (_, Some(key))) = self.waits.range((wait.clone(), None)..).next()
            && row.0 == *wait
        {
            woken.push(key.clone());
            self.waits.remove(&row.clone());
        }
        self.due.extend(woken.iter().cloned());
        woken
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wake_makes_only_its_own_waiters_due_and_each_once() {
        let mut schedule = Schedule::default();
        for (wait, key) in [(1, 'a'), (2, 'c'), (2, 'b'), (3, 'd')] {
            schedule.wait(wait, &key);
        }
        schedule.make_due(&'c');
        assert_eq!(schedule.wake(&2), ['b', 'c']);
        assert_eq!(Vec::from_iter(schedule.take_due()), ['c', 'b']);
        assert_eq!(Vec::from_iter(schedule.waits_from(&0)), [&1, &3]);
        assert!(!schedule.has_due() && !schedule.is_awaited(&2));
    }
}
