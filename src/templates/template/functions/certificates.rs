//! Private keys and certificates. No error here quotes an argument, since any might be a key.

use std::net::IpAddr;
use std::ops::RangeInclusive;

use data_encoding::BASE64_MIME_PERMISSIVE;
use jiff::Timestamp;

use super::call::Call;
use super::definition::{Body, Definition, strict};
use crate::template::draw::Nature;
use crate::template::error::{Fault, Result};
use crate::template::pki::{self, Authority, Key, QUICK_KEY_STEPS, Request};
use crate::template::value::{Record, Value};

/// Reading and checking an RSA key of 4,096 bits, and one signature with it.
const GIVEN_KEY_STEPS: usize = 10_000;
const NAME_STEPS: usize = 10;
/// An RSA key of 4,096 bits or a DSA key, in RSA keys of 2,048 bits.
const LARGE_KEY_UNITS: usize = 4;

/// Its failure stops the render, since an empty key would be kept for good.
const fn maker(names: &'static str, arity: RangeInclusive<usize>, body: Body) -> Definition {
    strict(names, arity, body).drawing(Nature {
        salted: false,
        costly: true,
    })
}

pub const FUNCTIONS: &[Definition] = &[
    maker("genPrivateKey", 1..=1, private_key),
    maker("genCA", 2..=2, |c| issue(c, authority(c)?, None, None)),
    maker("genCAWithKey", 3..=3, |c| {
        issue(c, authority(c)?, None, Some(c.text(2)?))
    }),
    maker("genSelfSignedCert", 4..=4, |c| {
        issue(c, leaf(c)?, None, None)
    }),
    maker("genSelfSignedCertWithKey", 5..=5, |c| {
        issue(c, leaf(c)?, None, Some(c.text(4)?))
    }),
    maker("genSignedCert", 5..=5, |c| {
        issue(c, leaf(c)?, Some(4), None)
    }),
    maker("genSignedCertWithKey", 6..=6, |c| {
        issue(c, leaf(c)?, Some(4), Some(c.text(5)?))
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
        "" | "rsa" | "dsa" | "ecdsa" | "ed25519" if c.dice().is_stand_in() => quick_key(c)?.pem(),
        "" | "rsa" => heap
            .slow_key(LARGE_KEY_UNITS, |pause| pki::rsa(4096, rng, pause))?
            .pem(),
        "dsa" => heap.slow_key(LARGE_KEY_UNITS, |pause| pki::dsa(rng, pause))?,
        "ecdsa" => heap
            .work(QUICK_KEY_STEPS)
            .and_then(|()| pki::ecdsa())?
            .pem(),
        "ed25519" => quick_key(c)?.pem(),
        _ => return Err(Fault::call("the type is not rsa, dsa, ecdsa or ed25519")),
    })
}

fn quick_key(c: &Call) -> Result<Key> {
    c.heap.work(QUICK_KEY_STEPS)?;
    pki::ed25519(c.dice().bytes())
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
    signer_at: Option<usize>,
    key: Option<&str>,
) -> Result<Value<'a>> {
    if c.dice().is_stand_in() {
        // It signs itself and has no dates, because an ECDSA signature and the time would vary.
        let (key, never) = (quick_key(c)?, Timestamp::UNIX_EPOCH);
        let request = Request {
            expires: never,
            ..request
        };
        let certificate = request.issue(&key, None, (c.dice().bytes(), never))?;
        return record(c, &certificate, &key.pem());
    }
    let signer = signer_at.map(|at| signer(c, at)).transpose()?;
    let key = match key {
        Some(pem) => given_key(c, pem)?,
        None => (c.heap).slow_key(1, |pause| pki::rsa(2048, &mut rand::rng(), pause))?,
    };
    let certificate = request.issue(&key, signer.as_ref(), (c.dice().bytes(), Timestamp::now()))?;
    record(c, &certificate, &key.pem())
}

fn record<'a>(c: &Call<'_, 'a>, certificate: &str, key: &str) -> Result<Value<'a>> {
    c.new_record(Record::Certificate, [("Cert", certificate), ("Key", key)])
}
