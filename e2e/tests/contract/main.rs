//! The behaviour of GlobalTenantResource and TenantResource, against a real API server.
//!
//! `common` is what Capsule 0.14 does too; `CONTRACT_SUBJECT=capsule` runs it against Capsule.
//! `capsule` needs Capsule's files or binary, and is skipped without them.

mod accounts;
mod boundary;
mod capsule;
mod case;
mod common;
mod copies;
mod failures;
mod holding;
mod inheriting;
mod marks;
mod migrate;
mod objects;
mod omissions;
mod ordering;
mod policy;
mod replicators;
mod safety;
mod shaping;
mod sharing;
mod sources;
mod takeover;
mod templates;
mod tenant_data;
mod two_groups;
