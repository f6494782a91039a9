//! A small Kubernetes client over JSON values, independent of the controller's own.

use std::fmt::{self, Write};

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::{Method, Request};
use http_body_util::Full;
use serde_json::{Value, json};

use crate::fixtures::key_of;
use crate::kind::{Collection, Kind, SERVICE_ACCOUNT};
use crate::transport::Transport;

/// Spares the server a second parse, as the controller does. The benchmark's bare loop needs that.
const UNVALIDATED: &str = "fieldValidation=Ignore";

pub const JSON: &str = "application/json";
pub const APPLY_PATCH: &str = "application/apply-patch+yaml";
pub const MERGE_PATCH: &str = "application/merge-patch+json";
pub const JSON_PATCH: &str = "application/json-patch+json";

/// A refusal by the server, or with `code` 0 a failure to reach it.
#[derive(Debug)]
pub struct ApiError {
    pub code: u16,
    pub message: String,
    pub request: String,
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} {}", self.request, self.code, self.message)
    }
}

impl std::error::Error for ApiError {}

pub type ApiResult<T = Value> = Result<T, ApiError>;

/// Cheap to clone. The `with_` methods and `impersonating` derive a client that differs in one way.
#[derive(Clone)]
pub struct Client {
    pub(crate) transport: Transport,
    server: String,
    token: String,
    manager: String,
    headers: Vec<(String, String)>,
}

impl Client {
    pub fn new(transport: Transport, server: &str, token: &str) -> Self {
        Self {
            transport,
            server: server.to_owned(),
            token: token.to_owned(),
            // The controller takes a status written by an unknown manager for a rival's.
            manager: "kubectl-e2e".to_owned(),
            headers: Vec::new(),
        }
    }

    pub fn with_token(&self, token: &str) -> Self {
        let mut client = self.clone();
        client.token = token.to_owned();
        client
    }

    /// The field manager of this client's writes.
    pub fn with_manager(&self, manager: &str) -> Self {
        let mut client = self.clone();
        client.manager = manager.to_owned();
        client
    }

    pub fn with_header(&self, name: &str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.push((name.to_owned(), value.to_owned()));
        client
    }

    pub fn impersonating(&self, user: &str, groups: &[&str]) -> Self {
        let client = self.with_header("Impersonate-User", user);
        (groups.iter()).fold(client, |client, group| {
            client.with_header("Impersonate-Group", group)
        })
    }

    /// Any request. `path` may have a query; a reply that is not JSON comes back as a string.
    pub async fn request(
        &self,
        method: &str,
        path: &str,
        body: Option<(&str, &Value)>,
    ) -> ApiResult {
        let failure = |code, message| ApiError {
            code,
            message,
            request: format!("{method} {path}"),
        };
        let (code, reply) = (self.transport.fetch(self.build(method, path, body)).await)
            .map_err(|error| failure(0, format!("{error:#}")))?;
        let reply = serde_json::from_slice(&reply)
            .unwrap_or_else(|_| Value::from(String::from_utf8_lossy(&reply)));
        match (code, reply["message"].as_str()) {
            (200..300, _) => Ok(reply),
            (_, Some(message)) => Err(failure(code, message.to_owned())),
            (_, None) => Err(failure(code, reply.to_string())),
        }
    }

    pub(crate) fn build(
        &self,
        method: &str,
        path: &str,
        body: Option<(&str, &Value)>,
    ) -> Request<Full<Bytes>> {
        let mut request = Request::builder()
            .method(Method::from_bytes(method.as_bytes()).expect("a valid method"))
            .uri(format!("{}{path}", self.server))
            // Without a `fieldManager` parameter the server takes the manager from here.
            .header("User-Agent", &self.manager)
            .header("Authorization", format!("Bearer {}", self.token));
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        let request = match body {
            Some((content_type, body)) => request
                .header("Content-Type", content_type)
                .body(Full::from(yaml_safe_json(body))),
            None => request.body(Full::default()),
        };
        request.unwrap_or_else(|error| panic!("{method} {path}: {error}"))
    }

    pub async fn try_get(&self, kind: Kind<'_>, key: &str) -> ApiResult {
        self.request("GET", &kind.path(key), None).await
    }

    /// `None` if the object does not exist.
    pub async fn get(&self, kind: Kind<'_>, key: &str) -> Option<Value> {
        match self.try_get(kind, key).await {
            Err(error) if error.code == 404 => None,
            result => Some(granted(result)),
        }
    }

    pub async fn try_list(&self, collection: &Collection) -> ApiResult<Vec<Value>> {
        let mut list = self.list_reply(collection).await?;
        Ok(serde_json::from_value(list["items"].take()).unwrap_or_default())
    }

    pub async fn list(&self, collection: &Collection) -> Vec<Value> {
        granted(self.try_list(collection).await)
    }

    pub(crate) async fn list_reply(&self, collection: &Collection) -> ApiResult {
        let client = self.accepting(collection, "PartialObjectMetadataList");
        client.request("GET", &collection.url(), None).await
    }

    pub(crate) fn accepting(&self, collection: &Collection, partial: &str) -> Self {
        match collection.metadata_only {
            true => self.with_header("Accept", &format!("{JSON};as={partial};g=meta.k8s.io;v=v1")),
            false => self.clone(),
        }
    }

    pub async fn try_create(&self, object: &Value) -> ApiResult {
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or_default();
        let path = Kind::of(object).within(namespace).path;
        self.request("POST", &path, Some((JSON, object))).await
    }

    pub async fn create(&self, object: &Value) -> Value {
        granted(self.try_create(object).await)
    }

    /// A forced server-side apply.
    pub async fn try_apply(&self, object: &Value) -> ApiResult {
        let path = Kind::of(object).path(&key_of(object));
        let manager: String = form_urlencoded::byte_serialize(self.manager.as_bytes()).collect();
        let url = format!("{path}?force=true&fieldManager={manager}&{UNVALIDATED}");
        self.request("PATCH", &url, Some((APPLY_PATCH, object)))
            .await
    }

    pub async fn apply(&self, object: &Value) -> Value {
        granted(self.try_apply(object).await)
    }

    /// Applies the objects in order.
    pub async fn apply_all(&self, objects: &[Value]) {
        for object in objects {
            self.apply(object).await;
        }
    }

    /// Creates many objects at once, in no order.
    pub async fn create_all(&self, objects: impl IntoIterator<Item = Value>) {
        stream::iter(objects)
            .for_each_concurrent(32, |object| async move {
                self.create(&object).await;
            })
            .await;
    }

    /// A JSON merge patch for an object, a JSON patch for an array.
    pub async fn try_patch(&self, kind: Kind<'_>, key: &str, patch: &Value) -> ApiResult {
        self.patch_at(&kind.path(key), patch).await
    }

    pub async fn patch(&self, kind: Kind<'_>, key: &str, patch: &Value) -> Value {
        granted(self.try_patch(kind, key, patch).await)
    }

    /// Patches the status subresource: `patch` is `{"status": ...}`.
    pub async fn patch_status(&self, kind: Kind<'_>, key: &str, patch: &Value) -> Value {
        granted(
            self.patch_at(&format!("{}/status", kind.path(key)), patch)
                .await,
        )
    }

    async fn patch_at(&self, path: &str, patch: &Value) -> ApiResult {
        let content_type = if patch.is_array() {
            JSON_PATCH
        } else {
            MERGE_PATCH
        };
        self.request(
            "PATCH",
            &format!("{path}?{UNVALIDATED}"),
            Some((content_type, patch)),
        )
        .await
    }

    pub async fn try_delete(&self, kind: Kind<'_>, key: &str) -> ApiResult {
        self.request("DELETE", &kind.path(key), None).await
    }

    /// Does not wait for finalizers; `wait_absent` does.
    pub async fn delete(&self, kind: Kind<'_>, key: &str) {
        granted(self.try_delete(kind, key).await);
    }

    /// `policy` is `Foreground`, `Background` or `Orphan`.
    pub async fn delete_with(&self, kind: Kind<'_>, key: &str, policy: &str) {
        let url = format!("{}?propagationPolicy={policy}", kind.path(key));
        granted(self.request("DELETE", &url, None).await);
    }

    /// A bearer token for an existing ServiceAccount.
    pub async fn service_account_token(&self, key: &str) -> String {
        let path = format!("{}/token", SERVICE_ACCOUNT.path(key));
        let request = json!({"spec": {"expirationSeconds": 86_400}});
        let reply = granted(self.request("POST", &path, Some((JSON, &request))).await);
        let token = reply["status"]["token"].as_str();
        token.expect("the reply holds a token").to_owned()
    }
}

pub(crate) fn granted<T>(result: ApiResult<T>) -> T {
    result.unwrap_or_else(|error| panic!("{error}"))
}

/// The server reads an apply as YAML, which rejects or folds some characters that JSON leaves raw.
fn yaml_safe_json(value: &Value) -> String {
    let text = value.to_string();
    if text.bytes().all(|byte| byte < 0x7f) {
        return text;
    }
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        match u32::from(character) {
            code @ 0x7f..=0xffff => write!(safe, "\\u{code:04x}").expect("a string takes any text"),
            _ => safe.push(character),
        }
    }
    safe
}
