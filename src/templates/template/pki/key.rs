//! A private key that can sign: how it is read, and how it is written.

use der::asn1::{Any, BitString, ObjectIdentifier, OctetStringRef};
use der::oid::db::rfc5912::{
    ECDSA_WITH_SHA_256, ECDSA_WITH_SHA_384, ID_EC_PUBLIC_KEY, RSA_ENCRYPTION, SECP_256_R_1,
    SECP_384_R_1, SHA_256_WITH_RSA_ENCRYPTION,
};
use der::oid::db::rfc8410::ID_ED_25519;
use der::{Decode, Document, Encode};
use pkcs8::spki::{self, DynSignatureAlgorithmIdentifier, EncodePublicKey};
use pkcs8::{AlgorithmIdentifierRef, PrivateKeyInfoRef};
use ring::rand::SystemRandom;
use ring::signature::{
    ECDSA_P256_SHA256_ASN1_SIGNING, ECDSA_P384_SHA384_ASN1_SIGNING, EcdsaKeyPair, Ed25519KeyPair,
    KeyPair, RSA_PKCS1_SHA256, RsaKeyPair,
};
use sec1::EcPrivateKey;
use x509_cert::{AlgorithmIdentifier, SubjectPublicKeyInfo};

use super::armor::{from_pem, to_pem};
use crate::template::error::{Fault, Result};

pub struct Key {
    pair: Pair,
    /// PKCS #1 for RSA, SEC 1 for a curve and PKCS #8 for Ed25519, whichever form was read.
    der: Vec<u8>,
    pub(super) public: SubjectPublicKeyInfo,
    signs_with: AlgorithmIdentifier,
}

enum Pair {
    Rsa(RsaKeyPair),
    Ecdsa(EcdsaKeyPair),
    Ed25519(Ed25519KeyPair),
}

impl Key {
    pub fn read(pem: &str) -> Result<Self> {
        let block = from_pem(pem, "PRIVATE KEY")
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
        let pair = RsaKeyPair::from_der(der).ok()?;
        Some(Self {
            der: der.to_vec(),
            public: public_info(&pair, algorithm(RSA_ENCRYPTION, Any::null()))?,
            signs_with: algorithm(SHA_256_WITH_RSA_ENCRYPTION, Any::null()),
            pair: Pair::Rsa(pair),
        })
    }

    pub(super) fn from_pkcs8(der: &[u8]) -> Option<Self> {
        let info = PrivateKeyInfoRef::from_der(der).ok()?;
        let key = info.private_key.as_bytes();
        match info.algorithm.oid {
            RSA_ENCRYPTION => Self::from_pkcs1(key),
            ID_EC_PUBLIC_KEY => Self::from_sec1(key, info.algorithm.parameters_oid().ok()),
            ID_ED_25519 => Self::from_seed(<&OctetStringRef>::from_der(key).ok()?.as_bytes()),
            _ => None,
        }
    }

    /// PKCS #8 names the curve outside of the key.
    fn from_sec1(der: &[u8], curve: Option<ObjectIdentifier>) -> Option<Self> {
        let mut key = EcPrivateKey::from_der(der).ok()?;
        let curve = curve.or_else(|| key.parameters?.named_curve())?;
        key.parameters = Some(curve.into());
        let (signing, signs_with) = match curve {
            SECP_256_R_1 => (&ECDSA_P256_SHA256_ASN1_SIGNING, ECDSA_WITH_SHA_256),
            SECP_384_R_1 => (&ECDSA_P384_SHA384_ASN1_SIGNING, ECDSA_WITH_SHA_384),
            _ => return None,
        };
        let (secret, public, rng) = (key.private_key, key.public_key?, SystemRandom::new());
        let pair = EcdsaKeyPair::from_private_key_and_public_key(signing, secret, public, &rng);
        let pair = pair.ok()?;
        Some(Self {
            der: key.to_der().ok()?,
            public: public_info(&pair, algorithm(ID_EC_PUBLIC_KEY, Any::from(curve)))?,
            signs_with: algorithm(signs_with, None),
            pair: Pair::Ecdsa(pair),
        })
    }

    pub(super) fn from_seed(seed: &[u8]) -> Option<Self> {
        let pair = Ed25519KeyPair::from_seed_unchecked(seed).ok()?;
        let key = OctetStringRef::new(seed).ok()?.to_der().ok()?;
        let (oid, parameters) = (ID_ED_25519, None);
        let kind = AlgorithmIdentifierRef { oid, parameters };
        let info = PrivateKeyInfoRef::new(kind, OctetStringRef::new(&key).ok()?);
        Some(Self {
            der: info.to_der().ok()?,
            public: public_info(&pair, algorithm(ID_ED_25519, None))?,
            signs_with: algorithm(ID_ED_25519, None),
            pair: Pair::Ed25519(pair),
        })
    }

    pub fn pem(&self) -> String {
        let label = match self.pair {
            Pair::Rsa(_) => "RSA PRIVATE KEY",
            Pair::Ecdsa(..) => "EC PRIVATE KEY",
            Pair::Ed25519(_) => "PRIVATE KEY",
        };
        to_pem(label, &self.der)
    }

    pub(super) fn sign(&self, message: &[u8]) -> Option<Vec<u8>> {
        let rng = SystemRandom::new();
        let signed = match &self.pair {
            Pair::Rsa(pair) => {
                let mut signed = vec![0; pair.public().modulus_len()];
                pair.sign(&RSA_PKCS1_SHA256, &rng, message, &mut signed)
                    .map(|()| signed)
            }
            Pair::Ecdsa(pair) => pair
                .sign(&rng, message)
                .map(|signed| signed.as_ref().to_vec()),
            Pair::Ed25519(pair) => Ok(pair.sign(message).as_ref().to_vec()),
        };
        signed.ok()
    }
}

fn algorithm(oid: ObjectIdentifier, parameters: impl Into<Option<Any>>) -> AlgorithmIdentifier {
    let parameters = parameters.into();
    AlgorithmIdentifier { oid, parameters }
}

fn public_info(
    pair: &impl KeyPair,
    algorithm: AlgorithmIdentifier,
) -> Option<SubjectPublicKeyInfo> {
    Some(SubjectPublicKeyInfo {
        algorithm,
        subject_public_key: BitString::from_bytes(pair.public_key().as_ref()).ok()?,
    })
}

// The certificate builder asks these three of a signer.

impl signature::Keypair for &Key {
    type VerifyingKey = Self;

    fn verifying_key(&self) -> Self {
        self
    }
}

impl EncodePublicKey for &Key {
    fn to_public_key_der(&self) -> spki::Result<Document> {
        Document::try_from(&self.public)
    }
}

impl DynSignatureAlgorithmIdentifier for &Key {
    fn signature_algorithm_identifier(&self) -> spki::Result<AlgorithmIdentifier> {
        Ok(self.signs_with.clone())
    }
}
