//! A request, taken apart.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::{
    Key, Result,
    kinds::{KINDS, Kind},
    refusal,
};

pub struct Call<'a> {
    request: &'a http::Request<Vec<u8>>,
    query: Vec<(Cow<'a, str>, Cow<'a, str>)>,
    pub kind: &'static Kind,
    /// The name is empty for a collection.
    pub key: Key,
    pub subresource: &'a str,
}

impl<'a> Call<'a> {
    pub fn parse(request: &'a http::Request<Vec<u8>>) -> Result<Self> {
        let path = request.uri().path();
        let (kind, namespace, name, subresource) =
            route(path).ok_or_else(|| refusal::unknown_path(path))?;
        let decode = |segment| percent_decode_str(segment).decode_utf8_lossy();
        let query = request.uri().query().unwrap_or_default();
        Ok(Self {
            request,
            query: form_urlencoded::parse(query.as_bytes()).collect(),
            kind,
            key: Key::new(kind.name, &decode(namespace), &decode(name)),
            subresource,
        })
    }

    pub fn method(&self) -> &str {
        self.request.method().as_str()
    }

    /// Empty if absent.
    pub fn parameter(&self, name: &str) -> &str {
        let found = self.query.iter().find(|(key, _)| key == name);
        found.map_or("", |(_, value)| value)
    }

    /// Zero if absent.
    pub fn number(&self, name: &str) -> Result<u64> {
        match self.parameter(name) {
            "" => Ok(0),
            digits => (digits.parse())
                .map_err(|_| refusal::bad_request(&format!("{name} is not a number"))),
        }
    }

    /// Empty if absent.
    pub fn header(&self, name: &str) -> &str {
        let value = self.request.headers().get(name);
        (value.and_then(|value| value.to_str().ok())).unwrap_or_default()
    }

    /// Null if empty.
    pub fn body(&self) -> Result<Value> {
        match self.request.body().as_slice() {
            [] => Ok(Value::Null),
            body => serde_json::from_slice(body)
                .map_err(|error| refusal::bad_request(&error.to_string())),
        }
    }

    pub fn manager(&self) -> &str {
        match self.parameter("fieldManager") {
            "" => match self.header("user-agent").split('/').next() {
                None | Some("") => "unknown",
                Some(program) => program,
            },
            named => named,
        }
    }

    pub fn is_dry_run(&self) -> bool {
        self.parameter("dryRun") == "All"
    }

    pub fn wants_metadata_only(&self) -> bool {
        self.header("accept").contains("as=PartialObjectMetadata")
    }
}

/// The kind, namespace, name and subresource that a path names.
fn route(path: &str) -> Option<(&'static Kind, &str, &str, &str)> {
    let segments: Vec<_> = path.split('/').collect();
    let (group, version, rest) = match segments.as_slice() {
        ["", "api", version, rest @ ..] => ("", *version, rest),
        ["", "apis", group, version, rest @ ..] => (*group, *version, rest),
        _ => return None,
    };
    let (namespace, rest) = match rest {
        ["namespaces", _] | ["namespaces", _, "status" | "finalize"] => ("", rest),
        ["namespaces", namespace, rest @ ..] => (*namespace, rest),
        _ => ("", rest),
    };
    let (plural, name, subresource) = match *rest {
        [plural] => (plural, "", ""),
        [plural, name] => (plural, name, ""),
        [plural, name, subresource] => (plural, name, subresource),
        _ => return None,
    };
    let kind = KINDS.iter().find(|kind| {
        kind.plural == plural
            && kind.group() == group
            && kind.api_version.rsplit('/').next() == Some(version)
    })?;
    let scope_fits = match kind.namespaced {
        true => !namespace.is_empty() || name.is_empty(),
        false => namespace.is_empty(),
    };
    let subresource_exists = match subresource {
        "" => true,
        "status" => kind.has_status(),
        "finalize" => kind.name == "Namespace",
        _ => false,
    };
    (scope_fits && subresource_exists).then_some((kind, namespace, name, subresource))
}
