//! The flags of `run` that say what one tenant's `TenantResource`s may spend together.

use std::time::Duration;

use crate::{
    budget::{Limits, MIB},
    model::parse_duration,
};

fn positive() -> clap::builder::RangedI64ValueParser<u32> {
    clap::value_parser!(u32).range(1..)
}

/// Less would be used up by a reconciler's everyday work, and more cannot be spent on two threads.
fn render_time(text: &str) -> Result<Duration, String> {
    let sensible = Duration::from_millis(100)..=Duration::from_secs(600);
    parse_duration(text)?
        .filter(|time| sensible.contains(time))
        .ok_or_else(|| "must be between 100ms and 10m".into())
}

#[derive(clap::Args)]
#[command(next_help_heading = "Budgets for TenantResources")]
pub struct BudgetArgs {
    /// How many of the workers all tenants together may use; one tenant gets half of these [default: half]
    #[arg(long, env = "TENANT_REPLICATOR_TENANT_WORKERS", value_name = "COUNT", value_parser = positive())]
    tenant_workers: Option<u32>,
    /// A tenant's processor time per minute; one namespace may take a fifth of it
    #[arg(long, env = "TENANT_REPLICATOR_TENANT_RENDER_TIME", default_value = "10s", value_name = "DURATION", value_parser = render_time)]
    tenant_render_time: Duration,
    /// The memory that a tenant's resources may hold, in MiB
    #[arg(long, env = "TENANT_REPLICATOR_TENANT_MEMORY", default_value_t = 64, value_name = "MIB", value_parser = positive())]
    tenant_memory: u32,
    /// The memory that all tenants' resources may hold together, in MiB
    #[arg(long, env = "TENANT_REPLICATOR_ALL_TENANTS_MEMORY", default_value_t = 1024, value_name = "MIB", value_parser = positive())]
    all_tenants_memory: u32,
    /// The watches on sources and context that a tenant's resources may start
    #[arg(long, env = "TENANT_REPLICATOR_TENANT_WATCHES", default_value_t = 500, value_name = "COUNT", value_parser = positive())]
    tenant_watches: u32,
    /// A tenant's failed retries per minute; further ones wait
    #[arg(long, env = "TENANT_REPLICATOR_TENANT_RETRIES", default_value_t = 600, value_name = "COUNT", value_parser = positive())]
    tenant_retries: u32,
    /// A tenant's status writes per minute, with 50 entries counting as one more; further ones wait
    #[arg(long, env = "TENANT_REPLICATOR_TENANT_STATUS_WRITES", default_value_t = 1200, value_name = "COUNT", value_parser = positive())]
    tenant_status_writes: u32,
    /// The Events per minute about a tenant's resources; further ones are dropped
    #[arg(long, env = "TENANT_REPLICATOR_TENANT_EVENTS", default_value_t = 120, value_name = "COUNT", value_parser = positive())]
    tenant_events: u32,
}

impl BudgetArgs {
    pub fn tenant_workers(&self) -> Option<usize> {
        self.tenant_workers.map(|count| count as usize)
    }

    pub fn limits(&self) -> Limits {
        Limits {
            memory: self.tenant_memory as usize * MIB,
            all_tenants_memory: self.all_tenants_memory as usize * MIB,
            watches: self.tenant_watches as usize,
            render_time: self.tenant_render_time,
            retries: self.tenant_retries,
            status_writes: self.tenant_status_writes,
            events: self.tenant_events,
        }
    }
}
