//! The resources that users write, and the CRDs generated from them.

pub mod crd;
pub mod spec;
pub mod status;

pub const CAPSULE_GROUP: &str = "capsule.clastix.io";
/// The group that `--api-group` takes beside a stock Capsule.
pub const BESIDE_GROUP: &str = "tenant-replicator.dev";
pub const VERSION: &str = "v1beta2";
pub const GLOBAL_KIND: &str = "GlobalTenantResource";
pub const TENANT_KIND: &str = "TenantResource";
