//! Who gets the pool's next slot.
//!
//! Each resource waits for one slot at a time, so the resources in a queue take turns.
//!
//! - Bulk work may not fill the pool, so the platform's urgent work finds room at once.
//! - Tenants together have a ceiling, which halves while the platform needs more than the rest.
//! - A tenant takes a slot only while it holds fewer than are left under that ceiling. So it leaves
//!   room for others, even if its requests hang.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use tokio::sync::Semaphore;

use crate::model::Name;

#[derive(Clone, Debug, PartialEq)]
pub enum Queue {
    Urgent,
    Bulk,
    /// Urgent work goes to the front of the tenant's own line.
    Tenant {
        name: Name,
        urgent: bool,
    },
}

impl Queue {
    /// `tenant` is `None` for the platform.
    pub fn of(tenant: Option<Name>, urgent: bool) -> Self {
        match tenant {
            Some(name) => Self::Tenant { name, urgent },
            None if urgent => Self::Urgent,
            None => Self::Bulk,
        }
    }
}

/// `W` is a waiter.
pub(super) struct Slots<W> {
    pub size: usize,
    pub busy: usize,
    bulk_limit: usize,
    tenant_limit: usize,
    urgent: Line<W>,
    bulk: Line<W>,
    /// Those that hold a slot or wait for one, each with its right to send a large body.
    tenants: BTreeMap<Name, (Line<W>, Arc<Semaphore>)>,
    /// The tenants that wait, in the order of their turns.
    round: VecDeque<Name>,
    tenants_go_first: bool,
    joined: u64,
}

struct Line<W> {
    busy: usize,
    waiters: BTreeMap<(bool, u64), W>,
}

impl<W> Default for Line<W> {
    fn default() -> Self {
        Self {
            busy: 0,
            waiters: BTreeMap::new(),
        }
    }
}

impl Queue {
    fn place(&self, number: u64) -> (bool, u64) {
        (!matches!(self, Self::Tenant { urgent: true, .. }), number)
    }
}

impl<W> Slots<W> {
    pub fn new(size: usize, for_tenants: usize) -> Self {
        let bulk_limit = size - size.div_ceil(8).min(size - 1);
        Self {
            size,
            busy: 0,
            bulk_limit,
            tenant_limit: for_tenants.clamp(1, bulk_limit),
            urgent: Line::default(),
            bulk: Line::default(),
            tenants: BTreeMap::new(),
            round: VecDeque::new(),
            tenants_go_first: false,
            joined: 0,
        }
    }

    fn line(&self, queue: &Queue) -> Option<&Line<W>> {
        match queue {
            Queue::Urgent => Some(&self.urgent),
            Queue::Bulk => Some(&self.bulk),
            Queue::Tenant { name, .. } => self.tenants.get(name).map(|(line, _)| line),
        }
    }

    fn change<T>(&mut self, queue: &Queue, change: impl FnOnce(&mut Line<W>) -> T) -> T {
        let name = match queue {
            Queue::Urgent => return change(&mut self.urgent),
            Queue::Bulk => return change(&mut self.bulk),
            Queue::Tenant { name, .. } => name,
        };
        let (line, _) = self
            .tenants
            .entry(name.clone())
            .or_insert_with(|| (Line::default(), Arc::new(Semaphore::new(1))));
        let waited = !line.waiters.is_empty();
        let result = change(line);
        match (waited, !line.waiters.is_empty()) {
            (false, true) => self.round.push_back(name.clone()),
            (true, false) => self.round.retain(|other| other != name),
            _ => {}
        }
        if line.busy == 0 && line.waiters.is_empty() {
            self.tenants.remove(name);
        }
        result
    }

    pub fn is_pressed(&self) -> bool {
        !self.bulk.waiters.is_empty() || self.bulk.busy > self.bulk_limit - self.tenant_limit
    }

    /// How many more slots tenants may take.
    fn left_for_tenants(&self) -> usize {
        let ceiling = self
            .tenant_limit
            .div_ceil(1 + usize::from(self.is_pressed()));
        ceiling.saturating_sub(self.busy - self.urgent.busy - self.bulk.busy)
    }

    fn has_room(&self, queue: &Queue) -> bool {
        let has_bulk_room = self.busy - self.urgent.busy < self.bulk_limit;
        self.busy < self.size
            && match queue {
                Queue::Urgent => true,
                Queue::Bulk => has_bulk_room,
                Queue::Tenant { .. } => {
                    has_bulk_room
                        && self.line(queue).map_or(0, |line| line.busy) < self.left_for_tenants()
                }
            }
    }

    /// Takes a slot if there is one. Whoever could use it has been served by `next`.
    pub fn take(&mut self, queue: &Queue) -> bool {
        let is_free = self.has_room(queue) && self.waiting(queue) == 0;
        if is_free {
            self.busy += 1;
            self.change(queue, |line| line.busy += 1);
        }
        is_free
    }

    pub fn give_back(&mut self, queue: &Queue) {
        self.busy -= 1;
        self.change(queue, |line| line.busy -= 1);
    }

    /// Returns the number to `leave` with.
    pub fn join(&mut self, queue: &Queue, waiter: W) -> u64 {
        self.joined += 1;
        let place = queue.place(self.joined);
        self.change(queue, |line| line.waiters.insert(place, waiter));
        self.joined
    }

    pub fn leave(&mut self, queue: &Queue, number: u64) -> Option<W> {
        self.change(queue, |line| line.waiters.remove(&queue.place(number)))
    }

    pub fn waiting(&self, queue: &Queue) -> usize {
        self.line(queue).map_or(0, |line| line.waiters.len())
    }

    pub fn large_body_of(&self, queue: &Queue) -> Option<Arc<Semaphore>> {
        let Queue::Tenant { name, .. } = queue else {
            return None;
        };
        self.tenants.get(name).map(|(_, right)| right.clone())
    }

    /// Takes a slot for the waiter whose turn it is.
    pub fn next(&mut self) -> Option<(Queue, W)> {
        let may_go = |queue: &Queue| self.waiting(queue) > 0 && self.has_room(queue);
        let tenant = || {
            // Past those that hold a slot, one tenant has room if any has.
            let mut round =
                self.round
                    .iter()
                    .take(self.tenant_limit + 1)
                    .map(|name| Queue::Tenant {
                        name: name.clone(),
                        urgent: false,
                    });
            round.find(may_go)
        };
        let bulk = || Some(Queue::Bulk).filter(may_go);
        let queue = Some(Queue::Urgent)
            .filter(may_go)
            .or_else(|| match self.tenants_go_first {
                true => tenant().or_else(bulk),
                false => bulk().or_else(tenant),
            })?;
        match &queue {
            Queue::Urgent => {}
            Queue::Bulk => self.tenants_go_first = true,
            Queue::Tenant { name, .. } => {
                self.tenants_go_first = false;
                let at = self.round.iter().position(|other| other == name)?;
                self.round.remove(at);
                self.round.push_back(name.clone());
            }
        }
        self.busy += 1;
        let (_, waiter) = self.change(&queue, |line| {
            line.busy += 1;
            line.waiters.pop_first()
        })?;
        Some((queue, waiter))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tenant(name: impl ToString) -> Queue {
        Queue::Tenant {
            name: name.to_string().into(),
            urgent: false,
        }
    }

    fn take_all(slots: &mut Slots<&str>, queue: &Queue) -> usize {
        (0..).take_while(|_| slots.take(queue)).count()
    }

    #[test]
    fn bulk_work_leaves_room_for_urgent_work_within_the_bound() {
        let mut slots = Slots::new(16, 8);
        assert_eq!(
            [Queue::Bulk, Queue::Urgent].map(|queue| take_all(&mut slots, &queue)),
            [14, 2]
        );
        assert_eq!(take_all(&mut Slots::new(1, 0), &Queue::Bulk), 1);
        assert_eq!(take_all(&mut Slots::new(1, 0), &tenant("a")), 1);
    }

    #[test]
    fn each_tenant_leaves_room_for_the_next_and_no_number_takes_the_platforms_share() {
        let mut slots = Slots::new(32, 16);
        let taken: Vec<_> = (0..100)
            .map(|index| take_all(&mut slots, &tenant(index)))
            .collect();
        assert_eq!(taken[..6], [8, 4, 2, 1, 1, 0]);
        assert_eq!(
            [Queue::Bulk, Queue::Urgent].map(|queue| take_all(&mut slots, &queue)),
            [12, 4]
        );
    }

    #[test]
    fn a_busy_platform_gets_most_slots_and_tenants_share_the_rest_whatever_their_lines() {
        let mut slots = Slots::new(32, 16);
        for (queue, name, waiters) in [
            (tenant("a"), "a", 60),
            (tenant("b"), "b", 1),
            (Queue::Bulk, "platform", 1),
        ] {
            (0..waiters).for_each(|_| _ = slots.join(&queue, name));
        }
        let (mut running, mut served) = (VecDeque::new(), BTreeMap::<_, usize>::new());
        for _ in 0..2800 {
            while let Some((queue, name)) = slots.next() {
                slots.join(&queue, name);
                running.push_back((queue, name));
            }
            let (queue, name) = running.pop_front().unwrap();
            slots.give_back(&queue);
            *served.entry(name).or_default() += 1;
        }
        assert!(
            served["platform"] >= 2000
                && served["a"] >= 200
                && served["a"].abs_diff(served["b"]) < 20,
            "{served:?}"
        );
    }

    #[test]
    fn with_one_slot_the_platform_and_tenants_alternate() {
        let mut slots = Slots::new(1, 0);
        let urgent = Queue::Tenant {
            name: "a".into(),
            urgent: true,
        };
        for (queue, name) in [
            (tenant("a"), "a"),
            (urgent, "A"),
            (tenant("b"), "b"),
            (Queue::Bulk, "p"),
            (Queue::Bulk, "q"),
        ] {
            slots.join(&queue, name);
        }
        let order = std::iter::from_fn(|| {
            slots.next().map(|(queue, name)| {
                slots.give_back(&queue);
                name
            })
        });
        assert_eq!(order.collect::<String>(), "pAqba");
    }
}
