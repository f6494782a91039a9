//! An object's `resourceVersion`.

use std::fmt;

/// kube-apiserver gives numbers that grow with each write. An aggregated API may give any text,
/// and then two versions can only be equal or different.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Version {
    Number(u64),
    Text(Box<str>),
}

impl Version {
    pub fn parse(text: &str) -> Self {
        // "007" and "+7" must go back to the server as they came.
        let number = text.parse().ok().filter(|_| !text.starts_with(['0', '+']));
        number.map_or_else(|| Self::Text(text.into()), Self::Number)
    }

    pub fn number(&self) -> Option<u64> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Text(_) => None,
        }
    }

    /// False where the two have no order.
    pub fn is_after(&self, other: &Self) -> bool {
        matches!((self, other), (Self::Number(own), Self::Number(other)) if own > other)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_version_is_spelt_as_it_came_and_only_numbers_have_an_order() {
        for text in ["7", "007", "+7", "v7", "", "99999999999999999999999"] {
            assert_eq!(Version::parse(text).to_string(), text);
        }
        let is_after = |own, other| Version::parse(own).is_after(&Version::parse(other));
        assert!(is_after("10", "9") && !is_after("9", "10") && !is_after("v10", "v1"));
    }
}
