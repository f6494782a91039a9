//! How many replicas a resource may remove without someone's approval.

use std::{fmt, str::FromStr};

/// A percentage of a few replicas would otherwise hold every removal.
const HANDFUL: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PruneLimit {
    Count(usize),
    Percent(usize),
}

impl PruneLimit {
    /// How many of `replicas` may go.
    pub fn of(self, replicas: usize) -> usize {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => (replicas * percent / 100).max(HANDFUL),
        }
    }
}

impl FromStr for PruneLimit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let limit = match text.strip_suffix('%') {
            Some(number) => number
                .parse()
                .ok()
                .filter(|percent| *percent <= 100)
                .map(Self::Percent),
            None => text.parse().ok().map(Self::Count),
        };
        limit.ok_or_else(|| {
            format!("{text:?} is neither a count such as 50 nor a percentage such as 20%")
        })
    }
}

impl fmt::Display for PruneLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count(count) => write!(f, "{count}"),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_is_exact_and_a_percentage_lets_a_handful_through() {
        for (text, replicas, allowed) in [
            ("0", 400, 0),
            ("3", 400, 3),
            ("20%", 400, 80),
            ("20%", 404, 80),
            ("20%", 6, 5),
            ("0%", 400, 5),
            ("100%", 400, 400),
        ] {
            let limit: PruneLimit = text.parse().unwrap();
            assert_eq!(
                (limit.of(replicas), limit.to_string()),
                (allowed, text.into())
            );
        }
        for text in ["", "%", "-1", "101%", "1.5%", "20 %", "many"] {
            assert!(text.parse::<PruneLimit>().is_err(), "{text}");
        }
    }
}
