//! Encrypts with a password, and derives a site's password from a master password.

use aes::Aes256;
use aes::cipher::block_padding::Pkcs7;
use aes::cipher::{BlockModeDecrypt, BlockModeEncrypt, KeyIvInit};
use data_encoding::{BASE64, BASE64_MIME_PERMISSIVE};
use ring::hmac;

use super::call::Call;
use super::definition::{Definition, strict};
use crate::template::draw::Nature;
use crate::template::error::{Fault, Result};
use crate::template::value::Value;
use crate::template::words::base64_words;

pub const FUNCTIONS: &[Definition] = &[
    strict("encryptAES", 2..=2, encrypt).drawing(Nature {
        salted: true,
        costly: false,
    }),
    strict("decryptAES", 2..=2, decrypt),
    strict("derivePassword", 5..=5, derive),
];

const BLOCK_BYTES: usize = 16;

/// The password is the key as it stands, cut or filled with zeros. Capsule's texts need that.
fn key(password: &[u8]) -> [u8; 32] {
    std::array::from_fn(|index| password.get(index).copied().unwrap_or(0))
}

fn encrypt<'a>(c: &Call<'_, 'a>) -> Result<Value<'a>> {
    let (key, plain) = (key(c.bytes(0)?), c.bytes(1)?);
    if plain.is_empty() {
        return Ok(Value::Text(""));
    }
    c.heap.work(50 + plain.len() / BLOCK_BYTES)?;
    let seal = |vector: [u8; BLOCK_BYTES]| {
        let cipher = cbc::Encryptor::<Aes256>::new(&key.into(), &vector.into());
        BASE64.encode(&[&vector[..], &cipher.encrypt_padded_vec::<Pkcs7>(plain)].concat())
    };
    let new = seal(c.dice().bytes());
    for text in c.dice().choice.earlier {
        c.heap.scan(text.len())?;
        for word in base64_words(text).filter(|word| word.len() == new.len()) {
            let sealed = BASE64.decode(word.as_bytes()).unwrap_or_default();
            if sealed
                .first_chunk()
                .is_some_and(|vector| seal(*vector) == word)
                && !c.has_drawn(word)
            {
                return c.heap.string(word);
            }
        }
    }
    c.heap.string(new)
}

fn decrypt<'a>(c: &Call<'_, 'a>) -> Result<Value<'a>> {
    let (key, sealed) = (key(c.bytes(0)?), BASE64_MIME_PERMISSIVE.decode(c.bytes(1)?));
    let sealed = sealed.map_err(|_| Fault::call("the encrypted text is not base64"))?;
    if sealed.is_empty() {
        return Ok(Value::Text(""));
    }
    c.heap.work(50 + sealed.len() / BLOCK_BYTES)?;
    let plain = sealed
        .split_first_chunk::<BLOCK_BYTES>()
        .and_then(|(vector, blocks)| {
            let cipher = cbc::Decryptor::<Aes256>::new(&key.into(), vector.into());
            cipher.decrypt_padded_vec::<Pkcs7>(blocks).ok()
        })
        .ok_or_else(|| Fault::call("the password is wrong or the encrypted text is damaged"))?;
    c.heap.bytes(plain)
}

// The constants below are fixed by the Master Password algorithm, version 3.
const SCOPE: &[u8] = b"com.lyndir.masterpassword";
const SCRYPT_LOG_N: u8 = 15;
const SCRYPT_BYTES: usize = 1024 << SCRYPT_LOG_N;
const SCRYPT_STEPS: usize = 750_000;

/// The shapes that a type of password may take, one letter for each character's class.
fn shapes(kind: &str) -> Option<&'static str> {
    Some(match kind {
        "maximum" => "anoxxxxxxxxxxxxxxxxx axxxxxxxxxxxxxxxxxno",
        "long" => {
            "CvcvnoCvcvCvcv CvcvCvcvnoCvcv CvcvCvcvCvcvno CvccnoCvcvCvcv CvccCvcvnoCvcv CvccCvcvCvcvno \
             CvcvnoCvccCvcv CvcvCvccnoCvcv CvcvCvccCvcvno CvcvnoCvcvCvcc CvcvCvcvnoCvcc CvcvCvcvCvccno \
             CvccnoCvccCvcv CvccCvccnoCvcv CvccCvccCvcvno CvcvnoCvccCvcc CvcvCvccnoCvcc CvcvCvccCvccno \
             CvccnoCvcvCvcc CvccCvcvnoCvcc CvccCvcvCvccno"
        }
        "medium" => "CvcnoCvc CvcCvcno",
        "short" => "Cvcn",
        "basic" => "aaanaaan aannaaan aaannaaa",
        "pin" => "nnnn",
        _ => return None,
    })
}

fn class(letter: u8) -> &'static [u8] {
    match letter {
        b'C' => b"BCDFGHJKLMNPQRSTVWXYZ",
        b'c' => b"bcdfghjklmnpqrstvwxyz",
        b'v' => b"aeiou",
        b'a' => b"AEIOUaeiouBCDFGHJKLMNPQRSTVWXYZbcdfghjklmnpqrstvwxyz",
        b'n' => b"0123456789",
        b'o' => b"@&%?,=[]_:-+*$#!'^~;()/.",
        _ => b"AEIOUaeiouBCDFGHJKLMNPQRSTVWXYZbcdfghjklmnpqrstvwxyz0123456789!@#$%^&*()",
    }
}

fn derive<'a>(c: &Call<'_, 'a>) -> Result<Value<'a>> {
    // Capsule wants a uint32, which a template can only write as nil.
    let counter: u32 = if c.arg(0).is_nil() { 0 } else { c.integer(0)? };
    let shapes = shapes(c.text(1)?)
        .ok_or_else(|| Fault::call("the type is not maximum, long, medium, short, basic or pin"))?;
    let names = [c.bytes(2)?, c.bytes(3)?, c.bytes(4)?];
    c.heap.work(SCRYPT_STEPS)?;
    c.heap.reserve(SCRYPT_BYTES)?;
    c.heap.bytes(password(SCRYPT_LOG_N, counter, shapes, names))
}

fn password(log_n: u8, counter: u32, shapes: &str, [master, user, site]: [&[u8]; 3]) -> Vec<u8> {
    let scoped = |name: &[u8]| [SCOPE, &(name.len() as u32).to_be_bytes(), name].concat();
    let mut key = [0; 64];
    let cost = scrypt::Params::new(log_n, 8, 2).expect("the costs are constant and valid");
    scrypt::scrypt(master, &scoped(user), &cost, &mut key).expect("64 bytes is a valid length");
    let message = [&scoped(site)[..], &counter.to_be_bytes()].concat();
    let seed = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), &message);
    let seed = seed.as_ref();
    let shapes: Vec<_> = shapes.split(' ').collect();
    let letters = pick(&shapes, seed[0]).bytes().zip(&seed[1..]);
    let password = letters.map(|(letter, &byte)| pick(class(letter), byte));
    password.collect()
}

fn pick<T: Copy>(choices: &[T], byte: u8) -> T {
    choices[usize::from(byte) % choices.len()]
}

#[cfg(test)]
mod tests {
    /// Recorded from Capsule's function with scrypt's N lowered to 16, as the real N takes a debug
    /// build six seconds a call.
    #[test]
    fn each_type_of_password_is_derived_as_in_go() {
        for (kind, expected) in [
            ("maximum", "D5+ogDhO)!Ax*lyjjKC%"),
            ("long", "CazhDotu5#Buto"),
            ("medium", "Caz2+Xem"),
            ("short", "Caz2"),
            ("basic", "DY32ONh9"),
            ("pin", "4532"),
        ] {
            let shapes = super::shapes(kind).unwrap();
            let password = super::password(4, 7, shapes, [b"master", b"user", b"site"]);
            assert_eq!(str::from_utf8(&password), Ok(expected));
        }
    }
}
