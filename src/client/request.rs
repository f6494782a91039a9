//! The requests that we send.

use std::{fmt::Write, sync::Arc, time::Duration};

use http::{Method, header};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::{ApiError, Request};
use crate::{
    api::spec::ServiceAccount,
    model::{Kind, Name, Version, marks::OWN_MANAGER},
};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
const JSON: &str = "application/json";
const METADATA: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
pub(super) const IMPERSONATE_USER: &str = "impersonate-user";
/// The admission policy admits impersonated writes by this extra, which only we may set.
pub(super) const CONTROLLER_MARKER: &str = "impersonate-extra-tenant-replicator.dev%2fcontroller";

/// What to list or watch.
#[derive(Clone, Debug)]
pub struct Collection {
    pub kind: Arc<Kind>,
    /// Empty for all.
    pub namespace: Name,
    pub name: Option<Name>,
    pub labels: String,
    pub metadata_only: bool,
    pub page_size: u32,
}

impl Collection {
    pub fn all(kind: Arc<Kind>) -> Self {
        Self {
            kind,
            namespace: Name::default(),
            name: None,
            labels: String::new(),
            metadata_only: false,
            page_size: 500,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Patch {
    Merge,
    Json,
}

/// The verb of a request, for metrics.
#[derive(Clone, Copy)]
pub(super) struct Verb(pub &'static str);

/// Marks a request whose refusal slows no other.
#[derive(Clone, Copy)]
pub(super) struct BacksOffAlone;

/// Marks a write that depends on no watch.
#[derive(Clone, Copy)]
pub(super) struct EvenIfBlind(pub bool);

/// Shortens a request's deadline, which starts once the throttle has let it pass.
#[derive(Clone, Copy)]
pub(super) struct Deadline(pub Duration);

pub struct Call {
    deadline: Deadline,
    even_if_blind: EvenIfBlind,
    verb: Verb,
    method: Method,
    uri: String,
    accept: &'static str,
    content_type: &'static str,
    body: Vec<u8>,
}

impl Call {
    fn new(verb: &'static str, method: Method, uri: String) -> Self {
        Self {
            deadline: Deadline(Duration::MAX),
            even_if_blind: EvenIfBlind(false),
            verb: Verb(verb),
            method,
            uri,
            accept: JSON,
            content_type: JSON,
            body: Vec::new(),
        }
    }

    pub fn discover(api_version: &str) -> Self {
        Self::new("get", Method::GET, api_root(api_version))
    }

    pub fn discover_group(group: &str) -> Self {
        Self::new("get", Method::GET, format!("/apis/{}", escape(group)))
    }

    pub fn get(kind: &Kind, namespace: &str, name: &str) -> Self {
        Self::new("get", Method::GET, path(kind, namespace, Some(name)))
    }

    pub fn list(collection: &Collection, position: &str) -> Self {
        let call = Self::select("list", collection)
            .with("limit", &collection.page_size.to_string())
            .with("continue", position);
        Self {
            accept: if collection.metadata_only {
                METADATA_LIST
            } else {
                JSON
            },
            ..call
        }
    }

    pub fn watch(collection: &Collection, version: &str, timeout: Duration) -> Self {
        let call = Self::select("watch", collection)
            .with("watch", "true")
            .with("resourceVersion", version)
            .with("timeoutSeconds", &timeout.as_secs().max(1).to_string());
        Self {
            accept: if collection.metadata_only {
                METADATA
            } else {
                JSON
            },
            ..call
        }
    }

    pub fn create(kind: &Kind, namespace: &str, body: Vec<u8>) -> Self {
        Self {
            body,
            ..Self::new("create", Method::POST, path(kind, namespace, None))
        }
    }

    pub fn apply(kind: &Kind, namespace: &str, name: &str, manager: &str, body: Vec<u8>) -> Self {
        let call = Self::patch_as(manager, path(kind, namespace, Some(name)));
        Self {
            body,
            content_type: "application/apply-patch+yaml",
            ..call
        }
    }

    pub fn patch(kind: &Kind, namespace: &str, name: &str, patch: Patch, body: Vec<u8>) -> Self {
        let content_type = match patch {
            Patch::Merge => "application/merge-patch+json",
            Patch::Json => "application/json-patch+json",
        };
        let call = Self::patch_as(OWN_MANAGER, path(kind, namespace, Some(name)));
        Self {
            body,
            content_type,
            ..call
        }
    }

    /// By default the server parses a body twice, for warnings that we would not read. An apply
    /// with an unknown field is refused either way.
    fn patch_as(manager: &str, uri: String) -> Self {
        Self::new("patch", Method::PATCH, uri)
            .with("fieldManager", manager)
            .with("fieldValidation", "Ignore")
    }

    /// Changes the metadata of one version of an object.
    pub fn patch_metadata(
        kind: &Kind,
        namespace: &str,
        name: &str,
        version: &Version,
        mut metadata: Value,
    ) -> Self {
        metadata["resourceVersion"] = version.to_string().into();
        Self::patch(
            kind,
            namespace,
            name,
            Patch::Merge,
            json!({"metadata": metadata}).to_string().into(),
        )
    }

    /// Deletes one version of one object, and nothing that took its place.
    pub fn delete(kind: &Kind, namespace: &str, name: &str, uid: &str, version: &Version) -> Self {
        let options = json!({
            "preconditions": {"uid": uid, "resourceVersion": version.to_string()},
            "propagationPolicy": "Background",
        });
        Self {
            body: options.to_string().into(),
            ..Self::new("delete", Method::DELETE, path(kind, namespace, Some(name)))
        }
    }

    /// Deletes an object, as `kubectl delete --cascade=orphan` does.
    pub fn orphan(kind: &Kind, namespace: &str, name: &str) -> Self {
        Self {
            body: json!({"propagationPolicy": "Orphan"}).to_string().into(),
            ..Self::new("delete", Method::DELETE, path(kind, namespace, Some(name)))
        }
    }

    /// For the status that tells of a broken watch. Every other hold of the gate still stops it.
    pub fn even_if_blind(self) -> Self {
        Self {
            even_if_blind: EvenIfBlind(true),
            ..self
        }
    }

    pub fn size(&self) -> usize {
        self.body.len()
    }

    pub fn on_status(mut self) -> Self {
        self.uri
            .insert_str(self.uri.find('?').unwrap_or(self.uri.len()), "/status");
        self
    }

    pub fn within(self, limit: Duration) -> Self {
        Self {
            deadline: Deadline(limit),
            ..self
        }
    }

    pub fn metadata_only(self) -> Self {
        Self {
            accept: METADATA,
            ..self
        }
    }

    /// Adds a query parameter, unless its value is empty.
    pub fn with(mut self, key: &str, value: &str) -> Self {
        if !value.is_empty() {
            let separator = if self.uri.contains('?') { '&' } else { '?' };
            let _ = write!(self.uri, "{separator}{key}={}", escape(value));
        }
        self
    }

    fn select(verb: &'static str, collection: &Collection) -> Self {
        let literal = |name: &str| {
            name.replace('\\', r"\\")
                .replace(',', r"\,")
                .replace('=', r"\=")
        };
        let by_name = collection
            .name
            .as_deref()
            .map(|name| format!("metadata.name={}", literal(name)));
        Self::new(
            verb,
            Method::GET,
            path(&collection.kind, &collection.namespace, None),
        )
        .with("labelSelector", &collection.labels)
        .with("fieldSelector", &by_name.unwrap_or_default())
    }

    pub(super) fn into_request(
        self,
        account: Option<&ServiceAccount>,
    ) -> Result<Request, ApiError> {
        let mut request = http::Request::builder()
            .method(self.method)
            .uri(self.uri)
            .extension(self.verb)
            .extension(self.deadline)
            .extension(self.even_if_blind)
            .header(header::ACCEPT, self.accept)
            .header(header::CONTENT_TYPE, self.content_type);
        if let Some(ServiceAccount { namespace, name }) = account {
            request = request
                .header(
                    IMPERSONATE_USER,
                    format!("system:serviceaccount:{namespace}:{name}"),
                )
                .header(CONTROLLER_MARKER, "true");
        }
        request.body(self.body.into()).map_err(ApiError::unanswered)
    }
}

fn escape(text: &str) -> percent_encoding::PercentEncode<'_> {
    utf8_percent_encode(text, ESCAPED)
}

fn api_root(api_version: &str) -> String {
    match api_version.split_once('/') {
        Some((group, version)) => format!("/apis/{}/{}", escape(group), escape(version)),
        None => format!("/api/{}", escape(api_version)),
    }
}

fn path(kind: &Kind, namespace: &str, name: Option<&str>) -> String {
    let mut path = api_root(&kind.name.api_version);
    if kind.namespaced && !namespace.is_empty() {
        let _ = write!(path, "/namespaces/{}", escape(namespace));
    }
    let _ = write!(path, "/{}", kind.plural);
    if let Some(name) = name {
        let _ = write!(path, "/{}", escape(name));
    }
    path
}
