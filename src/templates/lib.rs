//! Go templates, CEL conditions, and YAML as Kubernetes reads it. A part of `tenant-replicator`,
//! with no API of its own.

pub mod cel;
pub mod template;
pub mod yaml;
