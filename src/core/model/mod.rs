//! Values that every stage shares: identities, marks, failures and what watches saw.

mod change;
mod claims;
pub mod cluster;
mod digest;
pub mod disowned;
mod failure;
mod fields;
mod identity;
pub mod marks;
mod metadata;
mod name_patterns;
mod namespace_list;
pub mod observed;
mod prune_limit;
pub mod replicators;

mod selector;
mod sieve;
mod time;
mod version;
pub mod written;

pub use change::{Cause, Change, Effect, Ticket, Trigger};
pub use digest::{Digest, quick_hash};
pub use failure::{Failure, Reason};
pub use fields::fields_of_body;
pub use identity::{
    GroupKind, Kind, Name, ObjectKey, ResourceId, TypeName, is_dns_label, is_path_segment,
};
pub use name_patterns::NamePatterns;
pub use namespace_list::{NAMESPACES_SETTING, NamespaceList};
pub use prune_limit::PruneLimit;
pub use selector::{Labels, Selector};
use serde_json::Value;
pub use sieve::Sieve;
pub use time::Now;
pub use version::Version;

/// Reads a Go duration. Zero or less gives `None`.
pub fn parse_duration(text: &str) -> Result<Option<std::time::Duration>, String> {
    let parsed: kube_core::Duration = text
        .parse()
        .map_err(|error| format!("{text:?} is not a duration such as 60s: {error}"))?;
    Ok(Some(std::time::Duration::from(parsed))
        .filter(|duration| !parsed.is_negative() && !duration.is_zero()))
}

/// For a flag that must not be zero.
pub fn positive_duration(text: &str) -> Result<std::time::Duration, String> {
    parse_duration(text)?.ok_or_else(|| "must be more than zero".into())
}

/// The elements of a JSON array. Anything else has none.
pub fn elements(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Whether `live` has everything that `body` says.
pub fn contains(live: &Value, body: &Value) -> bool {
    match body {
        Value::Object(fields) => fields
            .iter()
            .all(|(key, value)| contains(&live[key], value)),
        // The server fills in defaults within a list's elements too.
        Value::Array(items) => live.as_array().is_some_and(|live| {
            live.len() == items.len()
                && live
                    .iter()
                    .zip(items)
                    .all(|(live, item)| contains(live, item))
        }),
        _ => live == body,
    }
}
