//! Tests with Capsule's own CRDs and manifests (`CAPSULE_DIR`), and with Capsule itself
//! (`CAPSULE_BINARY` and `CAPSULE_CRDS`).

mod crds;
mod differences;
mod manifests;
mod peer;
mod webhooks;
mod world;
