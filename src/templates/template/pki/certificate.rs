//! Issues X.509 certificates (RFC 5280), and reads what that needs from an issuer's own.

use std::net::IpAddr;

use der::asn1::{Any, BitString, Ia5String, OctetString, PrintableStringRef};
use der::oid::db::{rfc4519::COMMON_NAME, rfc5280};
use der::{DateTime, Decode, Encode, Tag};
use jiff::{SignedDuration, Timestamp};
use pkcs8::SubjectPublicKeyInfoRef as PublicKey;
use sha2::{Digest, Sha256};
use x509_cert::builder::{self, Builder, CertificateBuilder, profile::BuilderProfile};
use x509_cert::certificate::{CertificateInner, Raw, TbsCertificate};
use x509_cert::ext::pkix::{self, KeyUsages, name::GeneralName};
use x509_cert::ext::{Extension, ToExtension};
use x509_cert::name::{Name, RdnSequence};
use x509_cert::{attr::AttributeTypeAndValue, serial_number::SerialNumber, time::Validity};

use super::armor::{from_pem, to_pem};
use super::key::Key;
use crate::template::error::{Fault, Result};

pub struct Request<'a> {
    pub common_name: &'a str,
    pub addresses: Vec<IpAddr>,
    pub dns_names: Vec<&'a str>,
    pub expires: Timestamp,
    pub is_authority: bool,
}

/// A certificate together with its key.
pub struct Authority {
    subject: Name,
    key_id: Option<OctetString>,
    key: Key,
}

impl Authority {
    pub fn read(pem: &str, key: Key) -> Result<Self> {
        // `Raw`, like Go, takes a serial number that is longer than RFC 5280 allows.
        let certificate = from_pem(pem, "CERTIFICATE")
            .and_then(|block| CertificateInner::<Raw>::from_der(block.contents()).ok())
            .ok_or_else(|| Fault::call("the certificate is not X.509 in PEM"))?;
        let signed = certificate.tbs_certificate();
        if *signed.subject_public_key_info() != key.public {
            return Err(Fault::call("the key does not belong to the certificate"));
        }
        let key_id = signed.get_extension::<pkix::SubjectKeyIdentifier>();
        Ok(Self {
            subject: signed.subject().clone(),
            key_id: key_id.ok().flatten().map(|(_, id)| id.0),
            key,
        })
    }
}

pub fn days_from_now(days: i32) -> Result<Timestamp> {
    let span = SignedDuration::from_hours(i64::from(days) * 24);
    (Timestamp::now().checked_add(span).ok())
        .filter(|end| *end >= Timestamp::UNIX_EPOCH)
        .ok_or_else(|| Fault::call("the days lead beyond the years 1970 to 9999"))
}

impl Request<'_> {
    /// The certificate for `key`, as PEM. Without a signer it signs itself.
    pub fn issue(
        &self,
        key: &Key,
        signer: Option<&Authority>,
        (serial, begins): ([u8; 16], Timestamp),
    ) -> Result<String> {
        let signing_key = signer.map_or(key, |by| &by.key);
        let build = || -> builder::Result<_> {
            let time =
                |at: Timestamp| DateTime::from_unix_duration(at.as_duration().unsigned_abs());
            let validity = Validity::new(time(begins)?.into(), time(self.expires)?.into());
            let (profile, serial) = (
                Profile(self, self.subject()?, signer),
                SerialNumber::new(&serial)?,
            );
            let mut builder =
                CertificateBuilder::new(profile, serial, validity, key.public.clone())?;
            let signature = signing_key.sign(&builder.finalize(&signing_key)?);
            let signature = BitString::from_bytes(&signature.ok_or_else(signature::Error::new)?)?;
            Ok(builder.assemble(signature, &signing_key)?.to_der()?)
        };
        let der = build().map_err(|_| Fault::call("the key is damaged and cannot sign"))?;
        Ok(to_pem("CERTIFICATE", &der))
    }

    fn subject(&self) -> der::Result<Name> {
        let tag = match PrintableStringRef::new(self.common_name) {
            _ if self.common_name.is_empty() => return Ok(Name::default()),
            Ok(_) => Tag::PrintableString,
            Err(_) => Tag::Utf8String,
        };
        let (oid, value) = (COMMON_NAME, Any::new(tag, self.common_name.as_bytes())?);
        let name = vec![AttributeTypeAndValue { oid, value }].try_into()?;
        Ok(Name::hazmat_from_rdn_sequence(RdnSequence::from(vec![
            name,
        ])))
    }
}

/// A request with its subject and its signer.
struct Profile<'a>(&'a Request<'a>, Name, Option<&'a Authority>);

impl BuilderProfile for Profile<'_> {
    fn get_subject(&self) -> Name {
        self.1.clone()
    }

    fn get_issuer(&self, subject: &Name) -> Name {
        self.2.map_or(subject, |by| &by.subject).clone()
    }

    fn build_extensions(
        &self,
        key: PublicKey<'_>,
        _: PublicKey<'_>,
        _: &TbsCertificate,
    ) -> builder::Result<Vec<Extension>> {
        let Self(request, subject, signer) = self;
        let mut usage = KeyUsages::DigitalSignature | KeyUsages::KeyEncipherment;
        if request.is_authority {
            usage |= KeyUsages::KeyCertSign;
        }
        let purposes = vec![rfc5280::ID_KP_SERVER_AUTH, rfc5280::ID_KP_CLIENT_AUTH];
        let constraints = pkix::BasicConstraints {
            ca: request.is_authority,
            path_len_constraint: None,
        };
        let mut extensions = vec![
            pkix::KeyUsage(usage).to_extension(subject, &[])?,
            pkix::ExtendedKeyUsage(purposes).to_extension(subject, &[])?,
            constraints.to_extension(subject, &[])?,
        ];
        if request.is_authority {
            // RFC 7093, method 1.
            let id = OctetString::new(&Sha256::digest(key.subject_public_key.raw_bytes())[..20])?;
            extensions.push(pkix::SubjectKeyIdentifier(id).to_extension(subject, &[])?);
        }
        if let Some(id) = signer.and_then(|by| by.key_id.clone()) {
            let id = pkix::AuthorityKeyIdentifier {
                key_identifier: Some(id),
                ..Default::default()
            };
            extensions.push(id.to_extension(subject, &[])?);
        }
        let dns_names =
            (request.dns_names.iter()).map(|it| Ia5String::new(it).map(GeneralName::DnsName));
        let addresses = (request.addresses.iter()).map(|it| Ok(it.to_canonical().into()));
        let names = dns_names
            .chain(addresses)
            .collect::<der::Result<Vec<_>>>()?;
        if !names.is_empty() {
            extensions.push(pkix::SubjectAltName(names).to_extension(subject, &[])?);
        }
        Ok(extensions)
    }
}
