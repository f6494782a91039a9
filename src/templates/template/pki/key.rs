//! A private key that can sign: how it is read, and how it is written.

use der::Decode;
use der::Tag;
use der::asn1::{AnyRef, BitStringRef, OctetStringRef};
use ring::rand::SystemRandom;
use ring::signature::{self, EcdsaKeyPair, Ed25519KeyPair, KeyPair, RsaKeyPair};

use super::asn1::{self, Der, bits, encoded, explicit, octets, oid, sequence, tagged, unsigned};
use crate::template::error::{Fault, Result};

const RSA: &str = "1.2.840.113549.1.1.1";
const RSA_WITH_SHA256: &str = "1.2.840.113549.1.1.11";
const ELLIPTIC: &str = "1.2.840.10045.2.1";
const ED25519: &str = "1.3.101.112";

struct Curve {
    name: &'static str,
    signature: &'static str,
    signing: &'static signature::EcdsaSigningAlgorithm,
}

static CURVES: [Curve; 2] = [
    Curve {
        name: "1.2.840.10045.3.1.7",
        signature: "1.2.840.10045.4.3.2",
        signing: &signature::ECDSA_P256_SHA256_ASN1_SIGNING,
    },
    Curve {
        name: "1.3.132.0.34",
        signature: "1.2.840.10045.4.3.3",
        signing: &signature::ECDSA_P384_SHA384_ASN1_SIGNING,
    },
];

pub struct Key {
    pair: Pair,
    /// PKCS #1 for RSA, SEC 1 for a curve and PKCS #8 for Ed25519, whichever form was read.
    der: Der,
}

enum Pair {
    Rsa(RsaKeyPair),
    Ecdsa(EcdsaKeyPair, &'static Curve),
    Ed25519(Ed25519KeyPair),
}

impl Key {
    pub fn read(pem: &str) -> Result<Self> {
        let block = asn1::from_pem(pem, "PRIVATE KEY")
            .ok_or_else(|| Fault::call("the key is not a private key in PEM"))?;
        let key = match block.tag() {
            "RSA PRIVATE KEY" => Self::from_pkcs1(block.contents()),
            "EC PRIVATE KEY" => Self::from_sec1(block.contents(), None),
            "PRIVATE KEY" => Self::from_pkcs8(block.contents()),
            _ => None,
        };
        key.ok_or_else(|| {
            Fault::call(
                "the key is damaged or encrypted, \
                 or is none of RSA with 2048, 3072 or 4096 bits, P-256, P-384 and Ed25519",
            )
        })
    }

    pub(super) fn from_pkcs1(der: &[u8]) -> Option<Self> {
        Some(Self {
            pair: Pair::Rsa(RsaKeyPair::from_der(der).ok()?),
            der: der.to_vec(),
        })
    }

    pub(super) fn from_pkcs8(der: &[u8]) -> Option<Self> {
        let [_version, algorithm, key, ..] = asn1::items(der)?[..] else {
            return None;
        };
        let algorithm = asn1::items_of(algorithm)?;
        match encoded(*algorithm.first()?) {
            id if id == oid(RSA) => Self::from_pkcs1(key.value()),
            id if id == oid(ELLIPTIC) => Self::from_sec1(key.value(), algorithm.get(1).copied()),
            id if id == oid(ED25519) => {
                Self::from_seed(<&OctetStringRef>::from_der(key.value()).ok()?.as_bytes())
            }
            _ => None,
        }
    }

    /// PKCS #8 names the curve outside of the key.
    fn from_sec1(der: &[u8], curve: Option<AnyRef>) -> Option<Self> {
        let items = asn1::items(der)?;
        let name =
            (curve.map(encoded)).or_else(|| Some(asn1::find(&items, explicit(0))?.to_vec()))?;
        let curve = CURVES.iter().find(|curve| oid(curve.name) == name)?;
        let secret = asn1::find(&items, Tag::OctetString)?;
        let public = BitStringRef::from_der(asn1::find(&items, explicit(1))?).ok()?;
        let public = public.as_bytes()?;
        let rng = SystemRandom::new();
        let pair =
            EcdsaKeyPair::from_private_key_and_public_key(curve.signing, secret, public, &rng);
        Some(Self {
            pair: Pair::Ecdsa(pair.ok()?, curve),
            der: sequence(&[
                unsigned(&[1]),
                octets(secret),
                tagged(explicit(0), &name),
                tagged(explicit(1), &bits(public)),
            ]),
        })
    }

    pub(super) fn from_seed(seed: &[u8]) -> Option<Self> {
        let algorithm = sequence(&[oid(ED25519)]);
        Some(Self {
            pair: Pair::Ed25519(Ed25519KeyPair::from_seed_unchecked(seed).ok()?),
            der: sequence(&[unsigned(&[0]), algorithm, octets(&octets(seed))]),
        })
    }

    pub fn pem(&self) -> String {
        let label = match self.pair {
            Pair::Rsa(_) => "RSA PRIVATE KEY",
            Pair::Ecdsa(..) => "EC PRIVATE KEY",
            Pair::Ed25519(_) => "PRIVATE KEY",
        };
        asn1::to_pem(label, &self.der)
    }

    pub(super) fn public(&self) -> &[u8] {
        match &self.pair {
            Pair::Rsa(pair) => pair.public_key().as_ref(),
            Pair::Ecdsa(pair, _) => pair.public_key().as_ref(),
            Pair::Ed25519(pair) => pair.public_key().as_ref(),
        }
    }

    /// A certificate's `SubjectPublicKeyInfo`.
    pub(super) fn public_info(&self) -> Der {
        let algorithm = match self.pair {
            Pair::Rsa(_) => sequence(&[oid(RSA), encoded(())]),
            Pair::Ecdsa(_, curve) => sequence(&[oid(ELLIPTIC), oid(curve.name)]),
            Pair::Ed25519(_) => sequence(&[oid(ED25519)]),
        };
        sequence(&[algorithm, bits(self.public())])
    }

    pub(super) fn signature_algorithm(&self) -> Der {
        match self.pair {
            Pair::Rsa(_) => sequence(&[oid(RSA_WITH_SHA256), encoded(())]),
            Pair::Ecdsa(_, curve) => sequence(&[oid(curve.signature)]),
            Pair::Ed25519(_) => sequence(&[oid(ED25519)]),
        }
    }

    pub(super) fn sign(&self, message: &[u8]) -> Result<Vec<u8>> {
        let rng = SystemRandom::new();
        let signed = match &self.pair {
            Pair::Rsa(pair) => {
                let mut signed = vec![0; pair.public().modulus_len()];
                pair.sign(&signature::RSA_PKCS1_SHA256, &rng, message, &mut signed)
                    .map(|()| signed)
            }
            Pair::Ecdsa(pair, _) => pair
                .sign(&rng, message)
                .map(|signed| signed.as_ref().to_vec()),
            Pair::Ed25519(pair) => Ok(pair.sign(message).as_ref().to_vec()),
        };
        signed.map_err(|_| Fault::call("the key is damaged and cannot sign"))
    }
}
