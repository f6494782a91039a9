//! Issues X.509 certificates (RFC 5280), and reads what that needs from an issuer's own.

use std::net::IpAddr;

use der::asn1::{AnyRef, PrintableStringRef};
use der::{Decode, Tag, Tagged};
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use sha2::{Digest, Sha256};

use super::Key;
use super::asn1::{
    self, Der, bits, encoded, explicit, implicit, octets, oid, sequence, tagged, unsigned,
};
use crate::template::error::{Fault, Result};

const COMMON_NAME: &str = "2.5.4.3";
const SUBJECT_KEY_ID: &str = "2.5.29.14";
const KEY_USAGE: &str = "2.5.29.15";
const ALTERNATIVE_NAMES: &str = "2.5.29.17";
const BASIC_CONSTRAINTS: &str = "2.5.29.19";
const AUTHORITY_KEY_ID: &str = "2.5.29.35";
const EXTENDED_KEY_USAGE: &str = "2.5.29.37";
const SERVER_AUTH: &str = "1.3.6.1.5.5.7.3.1";
const CLIENT_AUTH: &str = "1.3.6.1.5.5.7.3.2";

/// Bit strings, led by their count of unused bits: digitalSignature and keyEncipherment.
const LEAF_USAGE: [u8; 2] = [5, 0b1010_0000];
/// The same, and keyCertSign.
const AUTHORITY_USAGE: [u8; 2] = [2, 0b1010_0100];

pub struct Request<'a> {
    pub common_name: &'a str,
    pub addresses: Vec<IpAddr>,
    pub dns_names: Vec<&'a str>,
    pub expires: Timestamp,
    pub is_authority: bool,
}

/// A certificate together with its key.
pub struct Authority {
    /// Kept as it was encoded, because verifiers compare the bytes.
    subject: Der,
    key_id: Option<Vec<u8>>,
    key: Key,
}

impl Authority {
    pub fn read(pem: &str, key: Key) -> Result<Self> {
        let malformed = || Fault::call("the certificate is not X.509 in PEM");
        let block = asn1::from_pem(pem, "CERTIFICATE").ok_or_else(malformed)?;
        let fields = signed_fields(block.contents()).ok_or_else(malformed)?;
        let [
            _serial,
            _algorithm,
            _issuer,
            _validity,
            subject,
            public,
            ref rest @ ..,
        ] = fields[..]
        else {
            return Err(malformed());
        };
        if encoded(public) != key.public_info() {
            return Err(Fault::call("the key does not belong to the certificate"));
        }
        Ok(Self {
            subject: encoded(subject),
            key_id: key_id(rest),
            key,
        })
    }
}

/// From the serial number on. Version 1 has nothing before it.
fn signed_fields(certificate: &[u8]) -> Option<Vec<AnyRef<'_>>> {
    let [signed, _algorithm, _signature] = asn1::items(certificate)?[..] else {
        return None;
    };
    let mut fields = asn1::items_of(signed)?;
    fields.retain(|field| field.tag() != explicit(0));
    Some(fields)
}

fn key_id(optional_fields: &[AnyRef]) -> Option<Vec<u8>> {
    let extensions = asn1::items(asn1::find(optional_fields, explicit(3))?)?;
    let extension = (extensions.into_iter().filter_map(asn1::items_of))
        .find(|parts| parts.first().copied().map(encoded) == Some(oid(SUBJECT_KEY_ID)))?;
    let id = AnyRef::from_der(extension.last()?.value()).ok()?;
    Some(id.value().to_vec())
}

pub fn days_from_now(days: i32) -> Result<Timestamp> {
    let span = SignedDuration::from_hours(i64::from(days) * 24);
    (Timestamp::now().checked_add(span).ok())
        .filter(|end| Offset::UTC.to_datetime(*end).year() > 0)
        .ok_or_else(|| Fault::call("the days lead beyond the years 1 to 9999"))
}

impl Request<'_> {
    /// The certificate for `key`, as PEM. Without a signer it signs itself.
    pub fn issue(
        &self,
        key: &Key,
        signer: Option<&Authority>,
        (serial, begins): ([u8; 16], Timestamp),
    ) -> Result<String> {
        let subject = self.subject();
        let (issuer, signing_key) = signer.map_or((&subject, key), |by| (&by.subject, &by.key));
        let issuer_key_id = signer.and_then(|by| by.key_id.as_deref());
        let signed = sequence(&[
            tagged(explicit(0), &unsigned(&[2])),
            unsigned(&serial),
            signing_key.signature_algorithm(),
            issuer.clone(),
            sequence(&[time(begins), time(self.expires)]),
            subject.clone(),
            key.public_info(),
            tagged(explicit(3), &self.extensions(key, issuer_key_id)),
        ]);
        let signature = bits(&signing_key.sign(&signed)?);
        let certificate = sequence(&[signed, signing_key.signature_algorithm(), signature]);
        Ok(asn1::to_pem("CERTIFICATE", &certificate))
    }

    fn subject(&self) -> Der {
        let name = match PrintableStringRef::new(self.common_name) {
            _ if self.common_name.is_empty() => return sequence(&[]),
            Ok(printable) => encoded(printable),
            Err(_) => tagged(Tag::Utf8String, self.common_name.as_bytes()),
        };
        sequence(&[tagged(Tag::Set, &sequence(&[oid(COMMON_NAME), name]))])
    }

    fn extensions(&self, key: &Key, issuer_key_id: Option<&[u8]>) -> Der {
        let (usage, constraints) = if self.is_authority {
            (AUTHORITY_USAGE, sequence(&[encoded(true)]))
        } else {
            (LEAF_USAGE, sequence(&[]))
        };
        let purposes = sequence(&[oid(SERVER_AUTH), oid(CLIENT_AUTH)]);
        let mut extensions = vec![
            extension(KEY_USAGE, true, &tagged(Tag::BitString, &usage)),
            extension(EXTENDED_KEY_USAGE, false, &purposes),
            extension(BASIC_CONSTRAINTS, true, &constraints),
        ];
        if self.is_authority {
            // RFC 7093, method 1.
            let id = octets(&Sha256::digest(key.public())[..20]);
            extensions.push(extension(SUBJECT_KEY_ID, false, &id));
        }
        if let Some(id) = issuer_key_id {
            let id = sequence(&[tagged(implicit(0), id)]);
            extensions.push(extension(AUTHORITY_KEY_ID, false, &id));
        }
        let names = self.alternative_names();
        if !names.is_empty() {
            let critical = self.common_name.is_empty();
            extensions.push(extension(ALTERNATIVE_NAMES, critical, &sequence(&names)));
        }
        sequence(&extensions)
    }

    fn alternative_names(&self) -> Vec<Der> {
        let dns_names = (self.dns_names.iter()).map(|name| tagged(implicit(2), name.as_bytes()));
        let addresses = (self.addresses.iter()).map(|address| match address.to_canonical() {
            IpAddr::V4(address) => tagged(implicit(7), &address.octets()),
            IpAddr::V6(address) => tagged(implicit(7), &address.octets()),
        });
        dns_names.chain(addresses).collect()
    }
}

fn extension(id: &'static str, critical: bool, value: &[u8]) -> Der {
    // DER leaves out a value that equals its default.
    let critical = if critical { encoded(true) } else { Der::new() };
    sequence(&[oid(id), critical, octets(value)])
}

fn time(at: Timestamp) -> Der {
    let text = at.strftime("%Y%m%d%H%M%SZ").to_string();
    match Offset::UTC.to_datetime(at).year() {
        1950..2050 => tagged(Tag::UtcTime, &text.as_bytes()[2..]),
        _ => tagged(Tag::GeneralizedTime, text.as_bytes()),
    }
}
