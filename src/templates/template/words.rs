//! Finds encoded values in a text.

/// The stretches of a text that could be base64.
pub fn base64_words(text: &str) -> impl Iterator<Item = &str> {
    let is_digit = |c: char| c.is_ascii_alphanumeric() || matches!(c, '+' | '/');
    let mut rest = text;
    std::iter::from_fn(move || {
        let word = &rest[rest.find(is_digit)?..];
        let digits = word.find(|c| !is_digit(c)).unwrap_or(word.len());
        rest = word[digits..].trim_start_matches('=');
        Some(&word[..word.len() - rest.len()])
    })
}
