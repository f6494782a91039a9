//! Private keys and X.509 certificates, in the forms that Go writes.
//!
//! `ring` signs and makes the elliptic keys. It cannot make RSA keys, so RustCrypto's crates do.

mod armor;
mod certificate;
mod generate;
mod key;

pub use self::certificate::{Authority, Request, days_from_now};
pub use self::generate::{dsa, ecdsa, ed25519, rsa};
pub use self::key::Key;

/// A key that needs no search for primes.
pub const QUICK_KEY_STEPS: usize = 2_000;
