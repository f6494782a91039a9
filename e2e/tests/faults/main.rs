//! The controller under crashes, outages, refusals and hostile input.

mod cluster_scoped;
mod containment;
mod crashes;
mod failover;
mod fallbacks;
mod handover;
mod incidents;
mod kinds;
mod load;
mod model;
mod outages;
mod ownership;
mod proxy;
mod randomness;
mod records;
mod refusals;
mod relapses;
mod rig;
mod secrecy;
mod sources;
mod waits;
