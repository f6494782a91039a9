//! The message of `PruneHeld`. It begins with the number of replicas, and ends with a command that
//! has the hold's ID.

const ID_FLAG: &str = " --id ";

/// The start of the message. `rest` is for people.
pub fn counted(count: usize, rest: impl std::fmt::Display) -> String {
    format!("{count} {rest}")
}

pub fn count(message: &str) -> usize {
    let first = message.split(' ').next();
    first
        .and_then(|count| count.parse().ok())
        .unwrap_or_default()
}

/// `command` with the ID, as it stands in the message.
pub fn with_id(command: &str, id: &str) -> String {
    format!("`{command}{ID_FLAG}{id}`")
}

pub fn id(message: &str) -> Option<&str> {
    message.rsplit_once(ID_FLAG)?.1.split('`').next()
}
