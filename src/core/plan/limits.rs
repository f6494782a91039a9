//! What one resource may render. All are far above real use.

use crate::model::{Failure, Reason};

const MIB: usize = 1024 * 1024;

pub const OBJECTS_PER_TARGET: usize = 1000;
/// The API server's own limit on a request.
pub const BYTES_PER_OBJECT: usize = 3 * MIB;
pub const BYTES_PER_TARGET: usize = 16 * MIB;
/// Content that several targets share counts once.
pub const BYTES_PER_RESOURCE: usize = 256 * MIB;
pub const NESTING: usize = 64;

pub fn exceeded(what: impl std::fmt::Display) -> Failure {
    Failure::new(
        Reason::LimitExceeded,
        format_args!("limit exceeded: {what}"),
    )
}

pub fn too_many_bytes(limit: usize, per: &str) -> Failure {
    exceeded(format_args!("more than {} MiB {per}", limit / MIB))
}

pub fn too_many_objects() -> Failure {
    exceeded(format_args!(
        "more than {OBJECTS_PER_TARGET} objects per target"
    ))
}

/// An estimate of the memory that JSON or YAML takes once parsed. A map costs far more than its text.
pub fn parsed_bytes(text: &str) -> usize {
    let cost = |byte: u8| match byte {
        b'{' => 256,
        b',' | b'[' | b'\n' => 32,
        _ => 1,
    };
    text.bytes().map(cost).sum()
}
