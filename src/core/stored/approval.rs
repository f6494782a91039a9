//! The IDs that approve a change, and the command in a message that carries one.

use std::{borrow::Cow, fmt};

use serde::{Deserialize, Serialize};

use super::hold;
use crate::model::Digest;

/// Names a value that is held, or one stage of one rollout.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(try_from = "Cow<str>", into = "String")]
pub struct Id(char, u64);

impl Id {
    /// Without the salt, the ID would let its reader test guesses of a password.
    pub fn of_value(value: Digest, salt: u64) -> Self {
        Self(
            'v',
            Digest::of(&[value.bytes(), &salt.to_be_bytes()]).number() >> 24,
        )
    }

    pub fn of_stage(hash: u64) -> Self {
        Self('s', hash >> 24)
    }

    pub fn is_of_a_stage(self) -> bool {
        self.0 == 's'
    }

    pub fn parse(text: &str) -> Option<Self> {
        let letter = text
            .chars()
            .next()
            .filter(|letter| "sv".contains(*letter))?;
        Some(Self(letter, u64::from_str_radix(&text[1..], 16).ok()?))
    }

    /// The ID in the command of a message.
    pub fn in_message(message: &str) -> Option<Self> {
        Self::parse(hold::id(message)?)
    }

    /// `command` with the ID, as it stands in a message.
    pub fn after(self, command: &str) -> String {
        hold::with_id(command, &self.to_string())
    }

    /// Those of an annotation, sorted.
    pub fn list(text: &str) -> Vec<Self> {
        let mut all = Vec::from_iter(text.split([' ', ',', '\n']).filter_map(Self::parse));
        all.sort_unstable();
        all
    }

    /// Undoes `list`. `None` for no ID.
    pub fn join(all: &[Self]) -> Option<String> {
        (!all.is_empty()).then(|| Vec::from_iter(all.iter().map(Self::to_string)).join(","))
    }
}

/// For a message that the controller did not write, since only its IDs can be approved.
pub fn without_id(message: &str) -> String {
    match Id::in_message(message) {
        Some(id) => message.replace(&id.after("")[1..], "`"),
        None => message.into(),
    }
}

/// The letter keeps YAML from reading it as a number.
impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:010x}", self.0, self.1)
    }
}

impl From<Id> for String {
    fn from(id: Id) -> Self {
        id.to_string()
    }
}

impl TryFrom<Cow<'_, str>> for Id {
    type Error = &'static str;

    fn try_from(text: Cow<str>) -> Result<Self, Self::Error> {
        Self::parse(&text).ok_or("not an ID")
    }
}
