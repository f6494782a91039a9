//! What `config/` installs, on a real API server.

mod binary;
mod components;
mod definitions;
mod fields;
mod flux;
mod gitops;
mod guard;
mod leaving_capsule;
mod limited;
mod on_call;
mod operators;
mod orphaning;
mod owners;
mod recipes;
mod releases;
mod removing;
mod reporting;
mod rights;
mod routes;
mod support;
mod test_cluster;
mod values;
mod versions;
