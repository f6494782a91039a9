//! Requests to the API server, through a tower stack:
//! throttle, write gate, deadline, metrics, authentication, transport.

mod config;
pub mod discovery;
mod error;
pub mod gate;
mod layers;
mod reach;
mod request;
mod throttle;
mod transport;
mod warnings;

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
pub use config::{explain_credentials, load_config};
pub use error::ApiError;
use http::Response;
pub use reach::{Reach, SourceClusters, in_cluster};
pub use request::{Call, Collection, Patch};
use serde::Deserialize;
use serde_json::value::RawValue;
use tower::{ServiceBuilder, ServiceExt, util::BoxCloneSyncService};
pub use transport::{HttpVersion, Transport};

use self::{gate::Gate, throttle::Throttle, warnings::Warnings};
use crate::{
    api::spec::ServiceAccount,
    model::{Kind, ResourceId},
    stored::Resource,
    telemetry::Metrics,
};

pub type Body = http_body_util::combinators::UnsyncBoxBody<Bytes, tower::BoxError>;
type Request = http::Request<kube::client::Body>;
type Stack<B> = BoxCloneSyncService<Request, Response<B>, ApiError>;

#[derive(Clone, Debug)]
pub struct Options {
    pub deadline: Duration,
    pub concurrency: usize,
    /// Zero means no limit.
    pub qps: f64,
    pub http_version: HttpVersion,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            deadline: Duration::from_secs(30),
            concurrency: 32,
            qps: 0.0,
            http_version: HttpVersion::Http1,
        }
    }
}

/// A client for one identity. Clones share their connections and limits.
#[derive(Clone)]
pub struct Api {
    stacks: Arc<Stacks>,
    account: Option<Arc<ServiceAccount>>,
    backs_off_alone: bool,
    /// Whether its writes may involve a Secret.
    secret: bool,
}

struct Stacks {
    calls: Stack<Bytes>,
    /// Outside the throttle, so that watches never queue behind writes.
    streams: Stack<Body>,
    plain: kube::Client,
    warnings: Warnings,
}

impl Api {
    pub fn new(transport: Transport, options: &Options, gate: Arc<Gate>, metrics: Metrics) -> Self {
        let counted = |inner| layers::count(inner, metrics.clone());
        let throttle = Arc::new(Throttle::new(options.concurrency, options.qps));
        let calls = ServiceBuilder::new()
            .layer_fn(|inner| layers::throttle(inner, throttle.clone()))
            .layer_fn(|inner| layers::gate_writes(inner, gate.clone()))
            .layer_fn(|inner| layers::deadline(inner, options.deadline))
            .layer_fn(layers::read_body)
            .service(counted(transport.calls));
        let streams = layers::deadline(counted(transport.streams), options.deadline);
        let plain = kube::Client::new(streams.clone(), transport.namespace);
        Self {
            stacks: Arc::new(Stacks {
                calls,
                streams,
                plain,
                warnings: Warnings::default(),
            }),
            account: None,
            secret: true,
            backs_off_alone: false,
        }
    }

    /// The same connections, impersonating `account` if there is one.
    pub fn acting_as(&self, account: Option<Arc<ServiceAccount>>) -> Self {
        Self {
            account,
            ..self.clone()
        }
    }

    /// For a `TenantResource`. The server throttles each account by itself, so a 429 for a tenant's
    /// must not slow everyone's requests.
    pub fn for_tenant(self, is_tenants: bool) -> Self {
        Self {
            backs_off_alone: is_tenants,
            ..self
        }
    }

    /// Only where no Secret is involved is the whole of a warning about a write logged.
    pub fn with_secrets(self, secret: bool) -> Self {
        Self { secret, ..self }
    }

    /// A client that is neither gated nor throttled, for the Lease and for Events.
    pub fn plain(&self) -> kube::Client {
        self.stacks.plain.clone()
    }

    /// Returns the body of a successful reply.
    pub async fn send(&self, call: Call) -> Result<String, ApiError> {
        let mut request = call.into_request(self.account.as_deref())?;
        if self.backs_off_alone {
            request.extensions_mut().insert(request::BacksOffAlone);
        }
        let secret = self.secret && request.method() != http::Method::GET;
        let (head, body) = self
            .stacks
            .calls
            .clone()
            .oneshot(request)
            .await
            .map_err(|mut error| {
                error.as_account = self.account.is_some();
                error
            })?
            .into_parts();
        self.stacks.warnings.log(&head.headers, secret);
        String::from_utf8(body.into()).map_err(|_| ApiError::unanswered("the reply is not UTF-8"))
    }

    /// Like `send`, with `None` for an object that is not there.
    pub async fn find(&self, call: Call) -> Result<Option<String>, ApiError> {
        match self.send(call).await {
            Err(error) if error.is_missing_object() => Ok(None),
            reply => reply.map(Some),
        }
    }

    pub async fn resource(&self, id: &ResourceId) -> Result<Option<Resource>, ApiError> {
        let found = self
            .find(Call::get(
                &Kind::of_resource(id),
                id.namespace().unwrap_or_default(),
                id.name(),
            ))
            .await?;
        found
            .map(|object| Resource::decode(id.group(), &object).map_err(ApiError::unreadable))
            .transpose()
    }

    pub async fn stream(&self, call: Call) -> Result<Body, ApiError> {
        let request = call.into_request(self.account.as_deref())?;
        let response = self.stacks.streams.clone().oneshot(request).await?;
        if response.status().is_success() {
            return Ok(response.into_body());
        }
        let refusal = tokio::time::timeout(Duration::from_secs(5), layers::collect(response)).await;
        Err(refusal
            .ok()
            .and_then(Result::err)
            .unwrap_or_else(|| ApiError::unanswered("the reply did not arrive")))
    }

    /// Hands every object of a collection to `visit`, page by page, and returns the list's version.
    pub async fn list(
        &self,
        collection: &Collection,
        mut visit: impl FnMut(&str),
    ) -> Result<String, ApiError> {
        self.list_while(collection, |object| {
            visit(object);
            true
        })
        .await
    }

    /// As `list`, until `visit` says no.
    pub async fn list_while(
        &self,
        collection: &Collection,
        mut visit: impl FnMut(&str) -> bool,
    ) -> Result<String, ApiError> {
        #[derive(Deserialize)]
        struct Page<'a> {
            metadata: Position,
            #[serde(borrow)]
            items: Option<Vec<&'a RawValue>>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Position {
            r#continue: String,
            resource_version: String,
        }
        let mut position = String::new();
        loop {
            let body = self.send(Call::list(collection, &position)).await?;
            let page: Page = serde_json::from_str(&body).map_err(ApiError::unreadable)?;
            let goes_on = page.items.iter().flatten().all(|item| visit(item.get()));
            if !goes_on || page.metadata.r#continue.is_empty() {
                return Ok(page.metadata.resource_version);
            }
            position = page.metadata.r#continue;
        }
    }
}

/// Doubles from a quarter of a second up to `cap`, less up to a fifth so that retries spread out.
pub fn back_off(attempt: u32, cap: Duration) -> Duration {
    crate::clock::moment().back_off(attempt, cap)
}
