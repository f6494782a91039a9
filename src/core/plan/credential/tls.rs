//! Whether a certificate can be read, and belongs to a private key.

use der::{
    Decode,
    asn1::{AnyRef, OctetStringRef},
    oid::db::{
        rfc5912::{ID_EC_PUBLIC_KEY, ID_RSASSA_PSS, RSA_ENCRYPTION, SECP_256_R_1, SECP_384_R_1},
        rfc8410::ID_ED_25519,
    },
};
use jiff::Timestamp;
use pem::Pem;
use pkcs1::{RsaPrivateKeyRef, RsaPublicKeyRef};
use pkcs8::PrivateKeyInfoRef;
use ring::{
    rand::SystemRandom,
    signature::{
        ECDSA_P256_SHA256_ASN1_SIGNING, ECDSA_P384_SHA384_ASN1_SIGNING, EcdsaKeyPair,
        Ed25519KeyPair,
    },
};
use sec1::EcPrivateKey;
use x509_cert::{
    SubjectPublicKeyInfo,
    certificate::{CertificateInner, Raw},
};

/// Servers accept certificates that break the finer rules of RFC 5280.
type Certificate = CertificateInner<Raw>;

enum PrivateKey<'a> {
    Rsa(RsaPrivateKeyRef<'a>),
    Curve(EcPrivateKey<'a>),
    Ed25519(&'a [u8]),
    /// It is encrypted, or of a type that we do not know.
    Other,
}

/// When the certificate expires, and what is wrong. Another item may give the half that is `None`.
pub(super) fn judge(
    chain: Option<&[u8]>,
    key: Option<&[u8]>,
) -> (Option<Timestamp>, Option<&'static str>) {
    let leaf = match chain.map(leaf_of) {
        Some(None) => return (None, Some("tls.crt is not a certificate in PEM")),
        leaf => leaf.flatten(),
    };
    let leaf = leaf.as_ref().map(Certificate::tbs_certificate);
    let expires = leaf.and_then(|leaf| {
        let since_1970 = leaf.validity().not_after.to_unix_duration();
        Timestamp::UNIX_EPOCH.saturating_add(since_1970).ok()
    });
    let flaw = key.and_then(|key| {
        let block = blocks(key, "PRIVATE KEY").next();
        let Some(key) = block.as_ref().and_then(PrivateKey::read) else {
            return Some("tls.key is not a private key in PEM");
        };
        (!key.may_belong_to(leaf?.subject_public_key_info()))
            .then_some("the first certificate in tls.crt is not that of tls.key")
    });
    (expires, flaw)
}

/// Those whose label ends so. A file with a damaged block has none.
fn blocks(file: &[u8], label: &str) -> impl Iterator<Item = Pem> {
    // The parser takes all before a blank line for headers. Servers do so only if there are some.
    let file = String::from_utf8_lossy(file);
    let is_kept = |line: &&str| !line.trim().is_empty();
    let file = match file.contains("Proc-Type:") {
        true => file.into_owned(),
        false => Vec::from_iter(file.lines().filter(is_kept)).join("\n"),
    };
    let all = pem::parse_many(file).unwrap_or_default();
    all.into_iter()
        .filter(move |block| block.tag().ends_with(label))
}

fn leaf_of(chain: &[u8]) -> Option<Certificate> {
    Certificate::from_der(blocks(chain, "CERTIFICATE").next()?.contents()).ok()
}

impl<'a> PrivateKey<'a> {
    /// Tools mix up the labels of the three encodings, and servers go by the content.
    fn read(block: &'a Pem) -> Option<Self> {
        let rsa = |der| RsaPrivateKeyRef::from_der(der).ok().map(Self::Rsa);
        let curve = |der| EcPrivateKey::from_der(der).ok().map(Self::Curve);
        let Ok(info) = PrivateKeyInfoRef::from_der(block.contents()) else {
            // A curve that is spelt out, and not named, is a whole key that we cannot read.
            let is_whole =
                block.tag() == "EC PRIVATE KEY" && AnyRef::from_der(block.contents()).is_ok();
            let is_plain = !is_whole
                && ["PRIVATE KEY", "RSA PRIVATE KEY", "EC PRIVATE KEY"].contains(&block.tag())
                && block.headers().get("Proc-Type").is_none();
            return (rsa(block.contents()).or_else(|| curve(block.contents())))
                .or((!is_plain).then_some(Self::Other));
        };
        let key = info.private_key.as_bytes();
        match info.algorithm.oid {
            RSA_ENCRYPTION | ID_RSASSA_PSS => rsa(key),
            ID_EC_PUBLIC_KEY => curve(key).or(Some(Self::Other)),
            ID_ED_25519 => Some(Self::Ed25519(
                <&OctetStringRef>::from_der(key).ok()?.as_bytes(),
            )),
            _ => Some(Self::Other),
        }
    }

    fn may_belong_to(&self, public: &SubjectPublicKeyInfo) -> bool {
        let (algorithm, bytes) = (&public.algorithm, public.subject_public_key.raw_bytes());
        match self {
            Self::Rsa(key) => RsaPublicKeyRef::from_der(bytes).is_ok_and(|public| {
                (public.modulus, public.public_exponent) == (key.modulus, key.public_exponent)
            }),
            Self::Ed25519(seed) => Ed25519KeyPair::from_seed_and_public_key(seed, bytes).is_ok(),
            Self::Curve(_) if algorithm.oid != ID_EC_PUBLIC_KEY => false,
            // A point begins with its x in the compressed form too.
            Self::Curve(EcPrivateKey {
                public_key: Some(own),
                ..
            }) => {
                let x = 1..own.len().min(bytes.len());
                !x.is_empty() && own[x.clone()] == bytes[x]
            }
            // Java leaves the public half out of the key.
            Self::Curve(key) => {
                let curve = algorithm
                    .parameters
                    .as_ref()
                    .and_then(|name| name.decode_as().ok());
                let signing = match (curve, key.private_key.len(), bytes.len()) {
                    (Some(SECP_256_R_1), 32, 65) => &ECDSA_P256_SHA256_ASN1_SIGNING,
                    (Some(SECP_384_R_1), 48, 97) => &ECDSA_P384_SHA384_ASN1_SIGNING,
                    // Of the same curve, the key is as long as x, give or take leading zeros.
                    (_, length, point) => {
                        return [point, point / 2].iter().any(|x| x.abs_diff(length) <= 2);
                    }
                };
                let (secret, rng) = (key.private_key, SystemRandom::new());
                EcdsaKeyPair::from_private_key_and_public_key(signing, secret, bytes, &rng).is_ok()
            }
            Self::Other => true,
        }
    }
}
