//! Makes private keys.
//!
//! The libraries' own loops over candidates for a prime run for seconds with no way to stop them.
//! These call `pause` before each test, so that a render can give way or be ended.

use std::num::NonZeroU32;

use crypto_bigint::modular::{BoxedMontyForm, BoxedMontyParams};
use crypto_bigint::{BoxedUint, Limb, NonZero, Odd, Resize};
use crypto_primes::hazmat::SmallFactorsSieve;
use crypto_primes::{Flavor, is_prime};
use der::Encode;
use der::asn1::Uint;
use rand::CryptoRng;
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair};
use rsa::traits::{PrivateKeyParts, PublicKeyParts};

use super::armor::to_pem;
use super::key::Key;
use crate::template::error::{Fault, Result};

const RSA_EXPONENT: u32 = 65_537;
const DSA_MODULUS_BITS: u32 = 2048;
const DSA_ORDER_BITS: u32 = 256;

type Pause<'p> = &'p dyn Fn() -> Result<()>;

pub fn ecdsa() -> Result<Key> {
    EcdsaKeyPair::generate_pkcs8(&ECDSA_P256_SHA256_ASN1_SIGNING, &SystemRandom::new())
        .ok()
        .and_then(|document| Key::from_pkcs8(document.as_ref()))
        .ok_or_else(failed)
}

pub fn ed25519(seed: [u8; 32]) -> Result<Key> {
    Key::from_seed(&seed).ok_or_else(failed)
}

pub fn rsa(bits: u32, rng: &mut dyn CryptoRng, pause: Pause) -> Result<Key> {
    let mut factor = || loop {
        let prime = prime(bits / 2, rng, pause)?;
        // The exponent must have an inverse modulo one less than the prime.
        if remainder(&prime, RSA_EXPONENT) != 1 {
            return Ok::<_, Fault>(prime);
        }
    };
    let key = rsa::PrivateKey::from_p_q(factor()?, factor()?, RSA_EXPONENT.into());
    let key = key.ok().as_ref().and_then(pkcs1);
    key.and_then(|der| Key::from_pkcs1(&der)).ok_or_else(failed)
}

fn pkcs1(key: &rsa::PrivateKey) -> Option<Vec<u8>> {
    let [p, q] = key.primes() else { return None };
    let (dp, dq, inverse) = (key.dp()?, key.dq()?, key.qinv()?.retrieve());
    numbers(&[key.n(), key.e(), key.d(), p, q, dp, dq, &inverse])
}

/// As PEM, for no certificate can be made with it.
pub fn dsa(rng: &mut dyn CryptoRng, pause: Pause) -> Result<String> {
    let q = prime(DSA_ORDER_BITS, rng, pause)?;
    let order = NonZero::new(q.clone().resize(DSA_MODULUS_BITS)).into_option();
    let order = order.ok_or_else(failed)?;
    let one = BoxedUint::one_with_precision(DSA_MODULUS_BITS);
    let p = loop {
        let start = random(DSA_MODULUS_BITS, rng);
        let candidate = &start - &start % &order + &one;
        if (2..256).all(|divisor| remainder(&candidate, divisor) != 0) {
            pause()?;
            if is_prime(Flavor::Any, &candidate) {
                break Odd::new(candidate).into_option().ok_or_else(failed)?;
            }
        }
    };
    let field = BoxedMontyParams::new_vartime(p.clone());
    let power =
        |base, exponent: &BoxedUint| BoxedMontyForm::new(base, &field).pow(exponent).retrieve();
    // Any result but 1 generates the subgroup of order q.
    let cofactor = (&*p - &one) / &order;
    let g = (2_u32..)
        .map(|base| power(BoxedUint::from(base).resize(DSA_MODULUS_BITS), &cofactor))
        .find(|g| *g != one)
        .ok_or_else(failed)?;
    // So many bits more than the order has leave no measurable bias.
    let x = random(DSA_MODULUS_BITS, rng) % &order;
    let y = power(g.clone(), &x);
    let der = numbers(&[&p, &q, &g, &y, &x]).ok_or_else(failed)?;
    Ok(to_pem("DSA PRIVATE KEY", &der))
}

fn prime(bits: u32, rng: &mut dyn CryptoRng, pause: Pause) -> Result<BoxedUint> {
    let length = NonZeroU32::new(bits).ok_or_else(failed)?;
    loop {
        let sieve = SmallFactorsSieve::new(random(bits, rng), length, false);
        for candidate in sieve.map_err(|_| failed())? {
            pause()?;
            if is_prime(Flavor::Any, &candidate) {
                return Ok(candidate);
            }
        }
    }
}

/// The two highest bits are set, so that the product of two such numbers has twice the length.
fn random(bits: u32, rng: &mut dyn CryptoRng) -> BoxedUint {
    let mut bytes = vec![0; bits as usize / 8];
    rng.fill_bytes(&mut bytes);
    bytes[0] |= 0b1100_0000;
    BoxedUint::from_be_slice(&bytes, bits).expect("the bytes hold that many bits")
}

fn remainder(number: &BoxedUint, divisor: u32) -> u64 {
    let divisor = NonZero::new(Limb::from(divisor)).expect("no divisor is 0");
    number.rem_limb(divisor).into()
}

/// The version 0 and then the numbers, which is how both kinds of key are written.
fn numbers(parts: &[&BoxedUint]) -> Option<Vec<u8>> {
    let parts = parts.iter().map(|part| Uint::new(&part.to_be_bytes()));
    let all: der::Result<Vec<_>> = [Uint::new(&[0])].into_iter().chain(parts).collect();
    all.ok()?.to_der().ok()
}

fn failed() -> Fault {
    Fault::call("the key could not be made")
}
