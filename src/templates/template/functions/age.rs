//! Key pairs for the age encryption format, as <https://c2sp.org/age> spells them.

use bech32::{Bech32, ByteIterExt, Fe32IterExt, Hrp};
use x_wing::{DecapsulationKey, Decapsulator, KeyExport};
use x25519_dalek::{PublicKey, StaticSecret};

use super::call::Call;
use super::definition::{Definition, RANDOM, strict};
use crate::template::error::Result;
use crate::template::pki::QUICK_KEY_STEPS;
use crate::template::value::{Record, Value};

pub const FUNCTIONS: &[Definition] = &[
    strict("generateAgeKey", 0..=0, |c| pair(c, classic)).drawing(RANDOM),
    strict("generateAgePQKey", 0..=0, |c| pair(c, hybrid)).drawing(RANDOM),
];

fn pair<'a>(c: &Call<'_, 'a>, spell: fn([u8; 32]) -> [String; 2]) -> Result<Value<'a>> {
    c.heap.work(QUICK_KEY_STEPS)?;
    let [identity, recipient] = spell(c.dice().bytes());
    let fields = [("Identity", &*identity), ("Recipient", &recipient)];
    c.new_record(Record::AgeKeyPair, fields)
}

fn classic(secret: [u8; 32]) -> [String; 2] {
    let public = PublicKey::from(&StaticSecret::from(secret));
    [
        encode("age-secret-key-", &secret).to_uppercase(),
        encode("age", public.as_bytes()),
    ]
}

/// ML-KEM-768 with X25519, which is X-Wing.
fn hybrid(seed: [u8; 32]) -> [String; 2] {
    let public = DecapsulationKey::from(seed).encapsulation_key().to_bytes();
    [
        encode("age-secret-key-pq-", &seed).to_uppercase(),
        encode("age1pq", &public),
    ]
}

/// By way of iterators, which unlike `bech32::encode` have no limit on the length. Nor has age.
fn encode(prefix: &str, bytes: &[u8]) -> String {
    let prefix = Hrp::parse_unchecked(prefix);
    let groups = bytes.iter().copied().bytes_to_fes();
    groups.with_checksum::<Bech32>(&prefix).chars().collect()
}

#[cfg(test)]
mod tests {
    /// The expected values are from `age-keygen -y` 1.3. The last six letters are a checksum of all.
    #[test]
    fn the_recipient_is_the_one_that_age_derives_from_the_identity() {
        let [identity, recipient] = super::classic([7; 32]);
        assert!(identity.ends_with("C8QURSKMP32K"));
        assert_eq!(
            recipient,
            "age1zwlyl6h27gzv0lfntr7fcqrjrzqazap8sy5zylkxwneh7llf0dksu37mwt"
        );
        let [identity, recipient] = super::hybrid([7; 32]);
        assert!(identity.ends_with("C8QURSV4PSY7"));
        assert!(recipient.starts_with("age1pq1pcf8vzu4ye49pfftc6arma5"));
        assert!(recipient.ends_with("myjt8ht559uq522a6ycsjxwvxhfp6v"));
    }
}
