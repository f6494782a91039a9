//! Private keys and certificates. No error here quotes an argument, since any might be a key.

use std::net::IpAddr;

use data_encoding::BASE64_MIME_PERMISSIVE;

use super::{Call, Definition, fresh, strict};
use crate::template::error::{Fault, Result};
use crate::template::pki::{self, Authority, Key, QUICK_KEY_STEPS, Request};
use crate::template::value::{Record, Value};

/// Reading and checking an RSA key of 4,096 bits, and one signature with it.
const GIVEN_KEY_STEPS: usize = 10_000;
const NAME_STEPS: usize = 10;
/// An RSA key of 4,096 bits or a DSA key, in RSA keys of 2,048 bits.
const LARGE_KEY_UNITS: usize = 4;

pub const FUNCTIONS: &[Definition] = &[
    fresh("genPrivateKey", 1..=1, private_key),
    fresh("genCA", 2..=2, |c| issue(c, authority(c)?, None, None)),
    fresh("genCAWithKey", 3..=3, |c| {
        issue(c, authority(c)?, None, Some(c.text(2)?))
    }),
    fresh("genSelfSignedCert", 4..=4, |c| {
        issue(c, leaf(c)?, None, None)
    }),
    fresh("genSelfSignedCertWithKey", 5..=5, |c| {
        issue(c, leaf(c)?, None, Some(c.text(4)?))
    }),
    fresh("genSignedCert", 5..=5, |c| {
        issue(c, leaf(c)?, Some(signer(c, 4)?), None)
    }),
    fresh("genSignedCertWithKey", 6..=6, |c| {
        issue(c, leaf(c)?, Some(signer(c, 4)?), Some(c.text(5)?))
    }),
    strict("buildCustomCert", 2..=2, |c| {
        let (certificate, key) = (decoded(c, 0)?, decoded(c, 1)?);
        Authority::read(&certificate, given_key(c, &key)?)?;
        record(c, &certificate, &key)
    }),
];

fn private_key<'a>(c: &Call<'_, 'a>) -> Result<Value<'a>> {
    let (heap, rng) = (c.heap, &mut rand::rng());
    heap.string(match c.text(0)? {
        "" | "rsa" => heap
            .slow_key(LARGE_KEY_UNITS, |pause| pki::rsa(4096, rng, pause))?
            .pem(),
        "dsa" => heap.slow_key(LARGE_KEY_UNITS, |pause| pki::dsa(rng, pause))?,
        "ecdsa" => heap
            .work(QUICK_KEY_STEPS)
            .and_then(|()| pki::ecdsa())?
            .pem(),
        "ed25519" => heap
            .work(QUICK_KEY_STEPS)
            .and_then(|()| pki::ed25519())?
            .pem(),
        _ => return Err(Fault::call("the type is not rsa, dsa, ecdsa or ed25519")),
    })
}

fn authority<'a>(c: &Call<'_, 'a>) -> Result<Request<'a>> {
    Ok(Request {
        common_name: c.text(0)?,
        addresses: Vec::new(),
        dns_names: Vec::new(),
        expires: pki::days_from_now(c.integer(1)?)?,
        is_authority: true,
    })
}

fn leaf<'a>(c: &Call<'_, 'a>) -> Result<Request<'a>> {
    Ok(Request {
        common_name: c.text(0)?,
        addresses: names(c, 1, "an IP address", |text| text.parse::<IpAddr>().ok())?,
        dns_names: names(c, 2, "a DNS name in ASCII", |text| {
            text.is_ascii().then_some(text)
        })?,
        expires: pki::days_from_now(c.integer(3)?)?,
        is_authority: false,
    })
}

fn names<'a, T>(
    c: &Call<'_, 'a>,
    argument: usize,
    wanted: &str,
    read: impl Fn(&'a str) -> Option<T>,
) -> Result<Vec<T>> {
    let items = c.items(argument)?.iter().enumerate();
    items
        .map(|(index, item)| {
            let name = match item {
                Value::Text(text) => c.heap.work(NAME_STEPS + text.len()).map(|()| read(text))?,
                _ => None,
            };
            let argument = argument + 1;
            name.ok_or_else(|| {
                Fault::call(format!(
                    "item {index} of argument {argument} is not {wanted}"
                ))
            })
        })
        .collect()
}

fn signer(c: &Call, argument: usize) -> Result<Authority> {
    if let Value::Dict(dict) = c.arg(argument)
        && dict.record() == Some(Record::Certificate)
        && let (Some(Value::Text(certificate)), Some(Value::Text(key))) =
            (dict.get("Cert"), dict.get("Key"))
    {
        c.heap.work(certificate.len())?;
        return Authority::read(certificate, given_key(c, key)?);
    }
    Err(c.mismatch(argument, "a result of genCA or buildCustomCert"))
}

fn given_key(c: &Call, pem: &str) -> Result<Key> {
    c.heap.work(GIVEN_KEY_STEPS + pem.len())?;
    Key::read(pem)
}

fn decoded(c: &Call, argument: usize) -> Result<String> {
    let encoded = c.bytes(argument)?;
    c.heap.work(encoded.len())?;
    BASE64_MIME_PERMISSIVE
        .decode(encoded)
        .ok()
        .and_then(|bytes| String::from_utf8(bytes).ok())
        .ok_or_else(|| Fault::call(format!("argument {} is not PEM in base64", argument + 1)))
}

/// Without a signer the certificate signs itself. Without a key it gets a new one.
fn issue<'a>(
    c: &Call<'_, 'a>,
    request: Request,
    signer: Option<Authority>,
    key: Option<&str>,
) -> Result<Value<'a>> {
    let key = match key {
        Some(pem) => given_key(c, pem)?,
        None => (c.heap).slow_key(1, |pause| pki::rsa(2048, &mut rand::rng(), pause))?,
    };
    record(c, &request.issue(&key, signer.as_ref())?, &key.pem())
}

fn record<'a>(c: &Call<'_, 'a>, certificate: &str, key: &str) -> Result<Value<'a>> {
    c.new_record(Record::Certificate, [("Cert", certificate), ("Key", key)])
}
