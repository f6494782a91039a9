//! Logs each of the API server's warnings once.

use std::{
    collections::HashSet,
    sync::LazyLock,
    time::{Duration, Instant},
};

use http::{HeaderMap, header};
use parking_lot::Mutex;
use regex::Regex;

use crate::{clock, model::quick_hash};

/// A tenant can provoke any number of different warnings. Past this many, the log gets no more
/// until `PAUSE` is over.
const REMEMBERED: usize = 256;
const PAUSE: Duration = Duration::from_secs(3600);

/// The part of a warning that quotes no object.
static HARMLESS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(Validation failed for ValidatingAdmissionPolicy '[\w.-]+'|[\w./-]+ \w+ is deprecated in v[\d.]+\+)")
        .expect("the pattern is a literal")
});

#[derive(Default)]
pub(super) struct Warnings(Mutex<(HashSet<u64>, Option<Instant>)>);

impl Warnings {
    /// With `secret`, the request involves a Secret, whose values a webhook's warning could quote.
    pub fn log(&self, headers: &HeaderMap, secret: bool) {
        for value in headers.get_all(header::WARNING) {
            let warning = safe_text(&String::from_utf8_lossy(value.as_bytes()), secret);
            if self.is_new(&warning) {
                tracing::warn!(warning, "the API server warns");
            }
        }
    }

    fn is_new(&self, warning: &str) -> bool {
        let (seen, full_since) = &mut *self.0.lock();
        if full_since
            .take_if(|since| clock::now() > *since + PAUSE)
            .is_some()
        {
            seen.clear();
        }
        if seen.len() >= REMEMBERED {
            full_since.get_or_insert_with(clock::now);
            return false;
        }
        seen.insert(quick_hash(warning))
    }
}

/// A header reads `299 - "text"`.
fn safe_text(header: &str, secret: bool) -> String {
    let text = header
        .split_once('"')
        .and_then(|(_, rest)| rest.rsplit_once('"'))
        .map_or(header, |(text, _)| text);
    match HARMLESS.find(text) {
        _ if !secret => text.replace("\\\"", "\""),
        Some(harmless) => harmless.as_str().into(),
        None => "(withheld, because it could quote a Secret)".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn beside_a_secret_only_the_source_of_a_warning_is_told() {
        let policy = r#"299 - "Validation failed for ValidatingAdmissionPolicy 'a' with binding 'b': \"hunter2\" is weak""#;
        assert!(safe_text(policy, false).ends_with(r#"'b': "hunter2" is weak"#));
        assert_eq!(
            safe_text(policy, true),
            "Validation failed for ValidatingAdmissionPolicy 'a'"
        );
        assert!(!safe_text(r#"299 - "hunter2 is weak""#, true).contains("hunter2"));
    }

    #[tokio::test(start_paused = true)]
    async fn a_flood_of_different_warnings_is_bounded_for_an_hour() {
        let warnings = Warnings::default();
        let new = |range: std::ops::Range<usize>| {
            range
                .filter(|index| warnings.is_new(&index.to_string()))
                .count()
        };
        assert_eq!(
            (new(0..10), new(0..10), new(0..1000)),
            (10, 0, REMEMBERED - 10)
        );
        tokio::time::advance(2 * PAUSE).await;
        assert_eq!(new(999..1000), 1);
    }
}
