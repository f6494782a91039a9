//! Takes a URL apart and puts it together, without the normalising that a browser does.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::call::Call;
use super::definition::{Definition, lenient};
use crate::template::error::Result;
use crate::template::value::Value;

const UNRESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');
const SUB_DELIMITERS: &AsciiSet = &UNRESERVED
    .remove(b'$')
    .remove(b'&')
    .remove(b'+')
    .remove(b',')
    .remove(b';')
    .remove(b'=');
const PATH: &AsciiSet = &SUB_DELIMITERS.remove(b'/').remove(b':').remove(b'@');
const FRAGMENT: &AsciiSet = &PATH
    .remove(b'?')
    .remove(b'!')
    .remove(b'(')
    .remove(b')')
    .remove(b'*');

pub const FUNCTIONS: &[Definition] = &[
    lenient("urlParse", 1..=1, |c| {
        let parts = parse(c.text(0)?).into_iter().flatten();
        let entries = parts.map(|(name, part)| Ok((name, c.heap.string(part)?)));
        c.new_dict(entries.collect::<Result<Vec<_>>>()?)
    }),
    lenient("urlJoin", 1..=1, join),
];

fn parse(url: &str) -> Option<[(&'static str, String); 8]> {
    if url.starts_with(':') || url.contains(|c: char| c.is_ascii_control()) {
        return None;
    }
    let (rest, fragment) = url.split_once('#').unwrap_or((url, ""));
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (scheme, rest) = rest
        .split_once(':')
        .filter(|(name, _)| is_scheme(name))
        .unwrap_or(("", rest));
    let (opaque, rest) = if scheme.is_empty() || rest.starts_with('/') {
        ("", rest)
    } else {
        (rest, "")
    };
    let (authority, path) = match rest.strip_prefix("//") {
        Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
        None if rest.split('/').next()?.contains(':') => return None,
        None => ("", rest),
    };
    let (userinfo, host) = authority.rsplit_once('@').unwrap_or(("", authority));
    let with_port = host.rsplit_once(':').filter(|_| !host.ends_with(']'));
    let (hostname, port) = with_port.unwrap_or((host, ""));
    if !port.bytes().all(|byte| byte.is_ascii_digit()) || host.contains(|c| " \\^`{|}".contains(c))
    {
        return None;
    }
    Some([
        ("scheme", scheme.to_ascii_lowercase()),
        ("userinfo", userinfo.into()),
        ("host", host.into()),
        ("hostname", hostname.trim_matches(['[', ']']).into()),
        ("path", unescape(path)?),
        ("query", query.into()),
        ("opaque", opaque.into()),
        ("fragment", unescape(fragment)?),
    ])
}

fn is_scheme(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
}

fn unescape(text: &str) -> Option<String> {
    let is_code = |after: &str| after.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    text.split('%')
        .skip(1)
        .all(is_code)
        .then(|| percent_decode_str(text).decode_utf8_lossy().into())
}

fn join<'a>(c: &Call<'_, 'a>) -> Result<Value<'a>> {
    let dict = c.dict(0)?;
    let part = |name| match dict.get(name).unwrap_or(Value::Text("")) {
        Value::Text(text) => Ok(text),
        _ => Err(c.mismatch(0, "a dict of strings")),
    };
    let marked = |before: &str, part: &str, after: &str| match part {
        "" => String::new(),
        _ => format!("{before}{part}{after}"),
    };
    let escaped = |name, kept| part(name).map(|text| utf8_percent_encode(text, kept).to_string());

    let mut url = marked("", part("scheme")?, ":") + part("opaque")?;
    if part("opaque")?.is_empty() {
        let (authority, path) = (
            marked("", part("userinfo")?, "@") + part("host")?,
            escaped("path", PATH)?,
        );
        if !authority.is_empty() || (!url.is_empty() && !path.is_empty()) {
            url += "//";
        }
        let needs_slash = !authority.is_empty() && !path.starts_with('/');
        url += &(authority + &marked(if needs_slash { "/" } else { "" }, &path, ""));
    }
    url += &marked("?", part("query")?, "");
    c.heap
        .string(url + &marked("#", &escaped("fragment", FRAGMENT)?, ""))
}
