//! One job at a time for each object. Resources that find it taken are woken one by one.

use std::{collections::VecDeque, sync::Arc};

use scc::hash_map::Entry;

use crate::model::{ObjectKey, observed::Observed};

/// A resource, as a line knows it.
pub trait Waiter: Send + Sync {
    fn is_gone(&self) -> bool;
    fn call(&self, call: Call);
}

type Line = VecDeque<Arc<dyn Waiter>>;

/// The objects that have a job in flight, each with those who wait for it.
#[derive(Clone, Default)]
pub struct Turns(Arc<scc::HashMap<ObjectKey, Line>>);

/// The right to have a job in flight for one object.
pub struct ObjectTurn {
    key: ObjectKey,
    turns: Turns,
    /// The object as the job left it. The next in line would be ahead of the watch.
    pub left: Option<Arc<Observed>>,
}

/// Tells one waiter that the object is free, and gives it no right. If nobody has taken the turn
/// when this is dropped, the next waiter is told.
pub struct Call {
    pub key: ObjectKey,
    pub left: Option<Arc<Observed>>,
    turns: Turns,
    line: Line,
}

impl Turns {
    /// `None` while another resource has the turn. `handle` is then in line.
    pub fn take(&self, key: &ObjectKey, handle: &Arc<impl Waiter + 'static>) -> Option<ObjectTurn> {
        match self.0.entry_sync(key.clone()) {
            Entry::Vacant(free) => drop(free.insert_entry(Line::new())),
            Entry::Occupied(mut line) => {
                if !line
                    .iter()
                    .any(|waiter| std::ptr::addr_eq(&**waiter, &**handle))
                {
                    line.push_back(handle.clone());
                }
                return None;
            }
        }
        Some(ObjectTurn {
            key: key.clone(),
            turns: self.clone(),
            left: None,
        })
    }

    fn call_next(&self, key: &ObjectKey, left: Option<Arc<Observed>>, mut line: Line) {
        let first = std::iter::from_fn(|| line.pop_front()).find(|waiter| !waiter.is_gone());
        if let Some(first) = first {
            first.call(Call {
                key: key.clone(),
                left,
                turns: self.clone(),
                line,
            });
        }
    }
}

impl Drop for ObjectTurn {
    fn drop(&mut self) {
        if let Some((_, line)) = self.turns.0.remove_sync(&self.key) {
            self.turns.call_next(&self.key, self.left.take(), line);
        }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        let mut line = std::mem::take(&mut self.line);
        self.turns.0.update_sync(&self.key, |_, later| {
            line.append(later);
            std::mem::swap(&mut line, later);
        });
        self.turns.call_next(&self.key, self.left.take(), line);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::index::Handle;
    use crate::stored::Resource;

    #[test]
    fn waiters_are_called_one_by_one_and_one_that_passes_holds_up_none() {
        let resource =
            Arc::new(Resource::decode("group", r#"{"metadata": {"name": "a"}}"#).unwrap());
        let [
            (first, _),
            (passing, mut passings),
            (taking, mut takings),
            (last, lasts),
        ] = [(); 4].map(|()| Handle::new(resource.clone()));
        let (turns, key) = (Turns::default(), ObjectKey::first_in(&"a".into()));
        let turn = turns.take(&key, &first).unwrap();
        assert!(
            [&passing, &taking, &last, &last]
                .iter()
                .all(|waiter| turns.take(&key, waiter).is_none())
        );
        drop(turn);
        assert_eq!([passings.len(), takings.len()], [1, 0]);
        drop(passings.try_recv());
        let (call, turn) = (
            takings.try_recv().unwrap(),
            turns.take(&key, &taking).unwrap(),
        );
        drop(call);
        assert_eq!(lasts.len(), 0);
        drop(turn);
        assert_eq!(lasts.len(), 1);
    }
}
