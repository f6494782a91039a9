//! Digests, password hashes, and the UUID made from a digest.

use md5::Md5;
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha512};

use super::call::{Call, MANY};
use super::definition::{Definition, lenient, strict};
use crate::template::draw::Nature;
use crate::template::error::Result;
use crate::template::limits;
use crate::template::value::Value;

const BCRYPT_COST: u32 = 10;
const BCRYPT_STEPS: usize = 250_000;
/// bcrypt would ignore the rest.
const LONGEST_PASSWORD: usize = 72;
/// How each of our hashes begins. A stored hash of a higher cost could take hours to check.
const HASH_PREFIX: &str = "$2a$10$";
const HASH_BYTES: usize = 60;
/// As many as one render has the steps to make.
const EARLIER_HASHES: usize = limits::STEPS / BCRYPT_STEPS;
const PASSWORD_HASH: Nature = Nature {
    salted: true,
    costly: true,
};

pub const FUNCTIONS: &[Definition] = &[
    lenient("md5Sum md5sum", 1..=1, digest::<Md5>),
    lenient("sha1Sum sha1sum", 1..=1, digest::<Sha1>),
    lenient("sha256Sum sha256sum", 1..=1, digest::<Sha256>),
    lenient("sha512Sum", 1..=1, digest::<Sha512>),
    lenient("adler32Sum adler32sum", 1..=1, |c| {
        c.heap.string(adler32(c.bytes(0)?).to_string())
    }),
    lenient("bcrypt", 1..=1, |c| c.heap.string(password_hash(c, "")?)).drawing(PASSWORD_HASH),
    lenient("htpasswd", 2..=2, |c| match c.text(0)? {
        user if user.contains(':') => Ok(Value::Text("")),
        user => c.heap.string(password_hash(c, &format!("{user}:"))?),
    })
    .drawing(PASSWORD_HASH),
    strict("deterministicUUID", 0..=MANY, |c| {
        let mut hasher = Sha256::new();
        for index in 0..c.args.len() {
            hasher.update(if index > 0 { "\x1f" } else { "" });
            hasher.update(c.text(index)?.trim());
        }
        let digest = hasher.finalize();
        c.heap
            .string(uuid(std::array::from_fn(|index| digest[index]), 5).to_uppercase())
    }),
];

fn digest<'a, D: Digest>(c: &Call<'_, 'a>) -> Result<Value<'a>> {
    c.heap
        .string(data_encoding::HEXLOWER.encode(&D::digest(c.bytes(0)?)))
}

/// `lead`, and the hash of the last argument.
fn password_hash(c: &Call, lead: &str) -> Result<String> {
    let password = c.bytes(c.last())?;
    if password.len() > LONGEST_PASSWORD {
        return Err(c.refuse(Value::Text(""), "the password is too long"));
    }
    if c.dice().is_stand_in() {
        let digits = data_encoding::HEXLOWER.encode(&c.dice().bytes::<HASH_BYTES>());
        return Ok(format!(
            "{lead}{HASH_PREFIX}{}",
            &digits[..HASH_BYTES - HASH_PREFIX.len()]
        ));
    }
    c.heap.work(BCRYPT_STEPS)?;
    let start = format!("{lead}{HASH_PREFIX}");
    let earlier = c.dice().choice.earlier.iter().flat_map(|text| {
        let starts = text.match_indices(&start);
        starts.filter_map(|(at, _)| text.get(at..at + lead.len() + HASH_BYTES))
    });
    for line in earlier
        .take(EARLIER_HASHES)
        .filter(|line| !c.has_drawn(line))
    {
        c.heap.check_in()?;
        if bcrypt::verify(password, &line[lead.len()..]).unwrap_or(false) {
            return Ok(line.into());
        }
    }
    let hash = bcrypt::hash_with_salt(password, BCRYPT_COST, c.dice().bytes());
    hash.map(|hash| format!("{lead}{}", hash.format_for_version(bcrypt::Version::TwoA)))
        .map_err(|_| c.refuse(Value::Text(""), "the password cannot be hashed"))
}

fn adler32(bytes: &[u8]) -> u32 {
    const MODULUS: u32 = 65_521;
    let (low, high) = bytes.iter().fold((1, 0), |(low, high), &byte| {
        let low = (low + u32::from(byte)) % MODULUS;
        (low, (high + low) % MODULUS)
    });
    high << 16 | low
}

/// Marks the bytes with a version and the RFC 4122 variant.
pub fn uuid(mut bytes: [u8; 16], version: u8) -> String {
    bytes[6] = version << 4 | bytes[6] & 0x0f;
    bytes[8] = 0x80 | bytes[8] & 0x3f;
    [0..4, 4..6, 6..8, 8..10, 10..16]
        .map(|group| data_encoding::HEXLOWER.encode(&bytes[group]))
        .join("-")
}
