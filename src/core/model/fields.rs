//! A sum of the fields that a manager owns, by which an edit shows without the object's body.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor},
};
use serde_json::Value;

use super::{digest::quick_hash, marks};

/// Sums up the paths of the leaves under `value`, which itself lies at `path`.
///
/// The server's record of an apply gives the same sum while its manager owns all of them
/// (see `fields_of_record`). It records keyed lists and atomic maps differently; such an object is
/// applied once more after a restart, to learn its sum.
pub fn fields_of_body(path: u64, value: &Value) -> u64 {
    match value {
        Value::Object(map) if !map.is_empty() => map
            .iter()
            .map(|(key, child)| fields_of_body(quick_hash((path, key.as_str())), child))
            .fold(0, u64::wrapping_add),
        _ => path,
    }
}

/// The counterpart of `fields_of_body` for the text of a `fieldsV1` tree. Marks are left out.
/// Each event on a shared object has one for every sharer, so no tree is built.
/// `leaf` is told of each path in the sum.
pub(super) fn fields_of_record(text: &str, leaf: &mut dyn FnMut(u64)) -> u64 {
    Below(0, leaf)
        .deserialize(&mut serde_json::Deserializer::from_str(text))
        .unwrap_or_default()
}

/// Sums up a node of the record, which lies at this path.
struct Below<'a>(u64, &'a mut dyn FnMut(u64));

impl<'de> DeserializeSeed<'de> for Below<'_> {
    type Value = u64;

    fn deserialize<D: Deserializer<'de>>(self, node: D) -> Result<u64, D::Error> {
        node.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Below<'_> {
    type Value = u64;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a set of fields")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut children: A) -> Result<u64, A::Error> {
        #[derive(Deserialize)]
        struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

        let (mut sum, mut is_leaf) = (0_u64, true);
        while let Some(Key(key)) = children.next_key()? {
            let name = key.strip_prefix("f:").unwrap_or(&key);
            is_leaf &= key == ".";
            if key == "." || marks::is_mark(name) {
                children.next_value::<IgnoredAny>()?;
            } else {
                sum = sum.wrapping_add(
                    children.next_value_seed(Below(quick_hash((self.0, name)), self.1))?,
                );
            }
        }
        if is_leaf {
            (self.1)(self.0);
        }
        Ok(if is_leaf { self.0 } else { sum })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_record_of_an_apply_sums_like_its_body_until_a_field_is_taken() {
        let body = fields_of_body(0, &json!({"data": {"a": "1", "b": "2"}, "type": "Opaque"}));
        let marks = json!({"f:labels": {"f:projectcapsule.dev/managed-by": {}}});
        let intact = json!({"f:data": {"f:a": {}, "f:b": {}}, "f:type": {}, "f:metadata": marks});
        let edited = json!({"f:data": {"f:a": {}}, "f:type": {}, "f:metadata": marks});
        assert_eq!(fields_of_record(&intact.to_string(), &mut drop), body);
        assert_ne!(fields_of_record(&edited.to_string(), &mut drop), body);
    }
}
