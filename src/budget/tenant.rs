//! One tenant's budget, and the list of all.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Instant,
};

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::{Limits, rate::Rate, thread::Thread};
use crate::{
    barrier::Barrier,
    model::Name,
    telemetry::report::BudgetReport,
    worker::{Pool, Queue, Slot},
};

pub struct Budget {
    /// Empty for the resources in namespaces that belong to no tenant.
    pub tenant: Name,
    pub barrier: Barrier,
    /// In seconds.
    pub render_time: Rate,
    pub retries: Rate,
    pub status_writes: Rate,
    pub events: Rate,
    /// By `Holding`.
    pub(super) held: [AtomicUsize; 2],
    /// By `Length`: the tenant's one place in the line for each thread.
    pub(super) places: [Arc<Semaphore>; 2],
    /// When its next short turn may begin.
    pub(super) rested_at: Mutex<Instant>,
    pub(super) common: Arc<Common>,
}

type ByTenant = BTreeMap<Name, Arc<Budget>>;

/// What all tenants share.
pub(super) struct Common {
    pub limits: Limits,
    pub memory: AtomicUsize,
    /// By `Length`.
    pub threads: [Thread; 2],
    pub pool: Pool,
}

#[derive(Clone)]
pub struct Budgets {
    common: Arc<Common>,
    /// With the length at which the unused are next swept out.
    by_tenant: Arc<Mutex<(ByTenant, usize)>>,
}

impl Budget {
    pub fn limits(&self) -> &Limits {
        &self.common.limits
    }

    /// Room for a request that is no job, such as a read of a source.
    pub fn slot(&self) -> impl Future<Output = Slot> + use<> {
        self.common.pool.clone().slot(Queue::Tenant {
            name: self.tenant.clone(),
            urgent: true,
        })
    }

    /// The share of each limit that is in use.
    fn used(&self) -> [(&'static str, f64); 6] {
        let [memory, watches] = self
            .held
            .each_ref()
            .map(|held| held.load(Ordering::Relaxed) as f64);
        [
            ("memory", memory / self.limits().memory as f64),
            ("watches", watches / self.limits().watches as f64),
            ("render-time", self.render_time.used()),
            ("retries", self.retries.used()),
            ("status-writes", self.status_writes.used()),
            ("events", self.events.used()),
        ]
    }
}

impl Budgets {
    pub fn new(limits: Limits, pool: Pool) -> Self {
        let common = Common {
            limits,
            memory: AtomicUsize::new(0),
            threads: Default::default(),
            pool,
        };
        Self {
            common: Arc::new(common),
            by_tenant: Arc::default(),
        }
    }

    pub fn of(&self, tenant: &Name) -> Arc<Budget> {
        let (all, sweep_at) = &mut *self.by_tenant.lock();
        if all.len() >= *sweep_at {
            // What is spent stays spent when a tenant deletes its resources and applies them again.
            all.retain(|_, budget| {
                Arc::strong_count(budget) > 1 || budget.used().iter().any(|(_, used)| *used > 0.0)
            });
            *sweep_at = 2 * all.len() + 16;
        }
        let limits = &self.common.limits;
        let new = || Budget {
            tenant: tenant.clone(),
            barrier: Barrier::default(),
            render_time: Rate::new(limits.render_time.as_secs_f64()),
            retries: Rate::new(limits.retries.into()),
            status_writes: Rate::new(limits.status_writes.into()),
            events: Rate::new(limits.events.into()),
            held: Default::default(),
            rested_at: Mutex::new(crate::clock::now()),
            places: [(); 2].map(|()| Arc::new(Semaphore::new(1))),
            common: self.common.clone(),
        };
        all.entry(tenant.clone())
            .or_insert_with(|| Arc::new(new()))
            .clone()
    }

    /// Leaves out what is below a hundredth of its limit, or each tenant would cost six series.
    pub fn report(&self) -> Vec<BudgetReport> {
        let all: Vec<_> = self.by_tenant.lock().0.values().cloned().collect();
        let together = self.common.memory.load(Ordering::Relaxed) as f64
            / self.common.limits.all_tenants_memory as f64;
        let each = all.iter().flat_map(|of| {
            of.used().map(|(budget, used)| BudgetReport {
                tenant: of.tenant.to_string(),
                budget,
                used,
            })
        });
        let together = BudgetReport {
            tenant: String::new(),
            budget: "all-tenants-memory",
            used: together,
        };
        each.filter(|report| report.used >= 0.01)
            .chain([together])
            .collect()
    }
}
