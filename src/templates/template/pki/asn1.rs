//! Shorthands for the DER and PEM that keys and certificates are made of.

use der::asn1::{AnyRef, ObjectIdentifier, UintRef};
use der::{Decode, Encode, Tag, TagNumber, Tagged};
use pem::{EncodeConfig, LineEnding, Pem};

pub type Der = Vec<u8>;

pub fn encoded(value: impl Encode) -> Der {
    value
        .to_der()
        .expect("the limits of a render keep a value far below DER's 4 GiB")
}

pub fn tagged(tag: Tag, content: &[u8]) -> Der {
    encoded(AnyRef::new(tag, content).expect("the content is shorter than 4 GiB"))
}

pub fn sequence(items: &[Der]) -> Der {
    tagged(Tag::Sequence, &items.concat())
}

pub fn octets(bytes: &[u8]) -> Der {
    tagged(Tag::OctetString, bytes)
}

pub fn bits(bytes: &[u8]) -> Der {
    tagged(Tag::BitString, &[&[0], bytes].concat())
}

pub fn unsigned(big_endian: &[u8]) -> Der {
    encoded(UintRef::new(big_endian).expect("the number is shorter than 4 GiB"))
}

pub fn oid(dotted: &'static str) -> Der {
    encoded(ObjectIdentifier::new_unwrap(dotted))
}

/// The tag `[number]` around a whole value.
pub fn explicit(number: u32) -> Tag {
    TagNumber(number).context_specific(true)
}

/// The tag `[number]` in place of a string's own.
pub fn implicit(number: u32) -> Tag {
    TagNumber(number).context_specific(false)
}

/// The items of a sequence.
pub fn items(der: &[u8]) -> Option<Vec<AnyRef<'_>>> {
    Vec::from_der(der).ok()
}

pub fn items_of(sequence: AnyRef<'_>) -> Option<Vec<AnyRef<'_>>> {
    sequence.decode_as().ok()
}

/// The content of the first item with this tag.
pub fn find<'d>(items: &[AnyRef<'d>], tag: Tag) -> Option<&'d [u8]> {
    let item = items.iter().find(|item| item.tag() == tag)?;
    Some(item.value())
}

pub fn to_pem(label: &str, der: &[u8]) -> String {
    let config = EncodeConfig::new().set_line_ending(LineEnding::LF);
    pem::encode_config(&Pem::new(label, der), config)
}

/// The first block whose label ends so.
pub fn from_pem(text: &str, label: &str) -> Option<Pem> {
    let blocks = pem::parse_many(text).ok()?;
    blocks
        .into_iter()
        .find(|block| block.tag().ends_with(label))
}
