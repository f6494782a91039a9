//! Private keys and X.509 certificates, in the forms that Go writes.
//!
//! `ring` signs and makes the elliptic keys. It cannot make RSA keys, so RustCrypto's crates do.

mod certificate;
mod generate;
mod key;

use pem::{EncodeConfig, LineEnding, Pem};

pub use self::certificate::{Authority, Request, days_from_now};
pub use self::generate::{dsa, ecdsa, ed25519, rsa};
pub use self::key::Key;

/// A key that needs no search for primes.
pub const QUICK_KEY_STEPS: usize = 2_000;

fn to_pem(label: &str, der: &[u8]) -> String {
    let config = EncodeConfig::new().set_line_ending(LineEnding::LF);
    pem::encode_config(&Pem::new(label, der), config)
}

/// The first block whose label ends so.
fn from_pem(text: &str, label: &str) -> Option<Pem> {
    let mut blocks = pem::parse_many(text).ok()?.into_iter();
    blocks.find(|block| block.tag().ends_with(label))
}
