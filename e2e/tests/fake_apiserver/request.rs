//! The requests of the script, written once for both servers.

use e2e::client::{APPLY_PATCH, JSON, JSON_PATCH, MERGE_PATCH};
use e2e::prelude::*;

/// In a body, these stand for what the object has at that moment on the server in question.
pub const UID: &str = "<uid>";
pub const VERSION: &str = "<version>";
pub const OTHER_UID: &str = "00000000-0000-0000-0000-000000000000";

#[derive(Clone, Debug)]
pub struct Request {
    pub method: &'static str,
    pub uri: String,
    pub content_type: &'static str,
    pub accept: String,
    pub body: Value,
    /// The path of the object that it may change.
    pub target: Option<String>,
}

pub fn get(uri: &str) -> Request {
    Request {
        method: "GET",
        uri: uri.to_owned(),
        content_type: JSON,
        accept: JSON.to_owned(),
        body: Value::Null,
        target: None,
    }
}

pub fn path_of(object: &Value) -> String {
    Kind::of(object).path(&key_of(object))
}

fn write(method: &'static str, object: &Value, content_type: &'static str, body: Value) -> Request {
    Request {
        method,
        content_type,
        body,
        target: Some(path_of(object)),
        ..get(&path_of(object))
    }
}

pub fn create(object: &Value) -> Request {
    let mut request = write("POST", object, JSON, object.clone());
    request.uri.truncate(request.uri.rfind('/').unwrap());
    request
}

pub fn put(object: &Value) -> Request {
    write("PUT", object, JSON, object.clone())
}

pub fn apply(manager: &str, object: &Value) -> Request {
    write("PATCH", object, APPLY_PATCH, object.clone()).with("fieldManager", manager)
}

/// A JSON patch for an array, else a merge patch.
pub fn patch(object: &Value, body: Value) -> Request {
    match body.is_array() {
        true => write("PATCH", object, JSON_PATCH, body),
        false => write("PATCH", object, MERGE_PATCH, body),
    }
}

pub fn delete(object: &Value, options: Value) -> Request {
    write("DELETE", object, JSON, options)
}

pub fn with_metadata(object: &Value, metadata: Value) -> Value {
    merged(object.clone(), json!({"metadata": metadata}))
}

/// What an applier sends to take all its fields away.
pub fn emptied(full: &Value) -> Value {
    let guard = json!({"metadata": {"uid": UID, "resourceVersion": VERSION}});
    object(Kind::of(full), &key_of(full), guard)
}

/// Its spec names every field that has a default, because the fake knows no schema.
pub fn resource(kind: Kind, key: &str) -> Value {
    let mut spec = json!({
        "cordoned": false, "pruningOnDelete": true, "resyncPeriod": "60s",
        "settings": {"adopt": false, "force": false, "takeOver": false}, "resources": [],
    });
    if kind == GLOBAL_TENANT_RESOURCE {
        spec["scope"] = "Namespace".into();
        spec["tenantSelector"] = json!({"matchLabels": {"team": "solar"}});
    }
    object(kind, key, json!({"spec": spec}))
}

impl Request {
    pub fn with(mut self, parameter: &str, value: &str) -> Self {
        let separator = if self.uri.contains('?') { '&' } else { '?' };
        let value: String = form_urlencoded::byte_serialize(value.as_bytes()).collect();
        self.uri += &format!("{separator}{parameter}={value}");
        self
    }

    pub fn forced(self) -> Self {
        self.with("force", "true")
    }

    pub fn dry(self) -> Self {
        self.with("dryRun", "All")
    }

    pub fn on(mut self, subresource: &str) -> Self {
        let end = self.uri.find('?').unwrap_or(self.uri.len());
        self.uri.insert_str(end, &format!("/{subresource}"));
        self
    }

    /// `form` is `PartialObjectMetadata` or `PartialObjectMetadataList`.
    pub fn accepting(mut self, form: &str) -> Self {
        self.accept = format!("{JSON};as={form};g=meta.k8s.io;v=v1,{JSON}");
        self
    }

    /// Fills the placeholders from the object as it stands.
    pub fn build(&self, current: &Value) -> http::Request<Vec<u8>> {
        let field = |name: &str| current["metadata"][name].as_str().unwrap_or_default();
        let body = match &self.body {
            Value::Null => String::new(),
            body => (body.to_string().replace(UID, field("uid")))
                .replace(VERSION, field("resourceVersion")),
        };
        http::Request::builder()
            .method(self.method)
            .uri(&self.uri)
            .header("User-Agent", "script/1.0")
            .header("Accept", &self.accept)
            .header("Content-Type", self.content_type)
            .body(body.into_bytes())
            .unwrap()
    }
}
