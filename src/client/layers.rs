//! The layers of the client's stack.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Method, Response, header};
use http_body_util::BodyExt;
use tower::{ServiceExt, service_fn, util::BoxCloneSyncService};

use super::{
    ApiError, Body, Request, Stack,
    gate::Gate,
    request::{BacksOffAlone, Deadline, Verb},
    throttle::Throttle,
    transport::root_cause,
};
use crate::telemetry::Metrics;

/// Builds a layer from a function that is handed the inner stack with each request.
fn around<In: 'static, Out, F>(
    inner: Stack<In>,
    call: impl Fn(Stack<In>, Request) -> F + Clone + Send + Sync + 'static,
) -> Stack<Out>
where
    F: Future<Output = Result<Response<Out>, ApiError>> + Send + 'static,
{
    BoxCloneSyncService::new(service_fn(move |request| call(inner.clone(), request)))
}

pub(super) fn count(inner: Stack<Body>, metrics: Metrics) -> Stack<Body> {
    around(inner, move |inner, request| {
        // Counts on drop, so that a request abandoned at its deadline is counted too.
        struct Tally(Metrics, &'static str, u16);
        impl Drop for Tally {
            fn drop(&mut self) {
                self.0.api_request(self.1, self.2);
            }
        }
        let tally = Tally(metrics.clone(), verb_of(&request), 0);
        async move {
            let mut tally = tally;
            inner
                .oneshot(request)
                .await
                .inspect(|response| tally.2 = response.status().as_u16())
        }
    })
}

fn verb_of(request: &Request) -> &'static str {
    let by_method = || match *request.method() {
        Method::POST => "create",
        Method::PUT => "update",
        Method::PATCH => "patch",
        Method::DELETE => "delete",
        _ if request
            .uri()
            .query()
            .is_some_and(|query| query.contains("watch=true")) =>
        {
            "watch"
        }
        _ => "get",
    };
    request
        .extensions()
        .get::<Verb>()
        .map_or_else(by_method, |verb| verb.0)
}

/// Reads the whole reply, and turns a refusal into an error.
pub(super) async fn collect(response: Response<Body>) -> Result<Response<Bytes>, ApiError> {
    let (head, body) = response.into_parts();
    let body = body
        .collect()
        .await
        .map_err(|error| ApiError::unanswered(root_cause(&*error)))?
        .to_bytes();
    if head.status.is_success() {
        return Ok(Response::from_parts(head, body));
    }
    let retry_after = head
        .headers
        .get(header::RETRY_AFTER)
        .and_then(|value| value.to_str().ok()?.parse().ok());
    Err(ApiError::from_reply(
        head.status.as_u16(),
        &body,
        retry_after,
    ))
}

pub(super) fn read_body(inner: Stack<Body>) -> Stack<Bytes> {
    around(inner, |inner, request| async move {
        collect(inner.oneshot(request).await?).await
    })
}

pub(super) fn deadline<B: Send + 'static>(inner: Stack<B>, limit: Duration) -> Stack<B> {
    around(inner, move |inner, request| async move {
        let own = request.extensions().get::<Deadline>();
        let limit = own.map_or(limit, |own| own.0.min(limit));
        let reply = tokio::time::timeout(limit, inner.oneshot(request)).await;
        reply.unwrap_or_else(|_| {
            Err(ApiError::unanswered(format_args!(
                "timed out after {limit:?}"
            )))
        })
    })
}

/// Not for a delete, whose options the server takes from the body.
fn is_dry_run(request: &Request) -> bool {
    let mut parameters = request.uri().query().unwrap_or_default().split('&');
    request.method() != Method::DELETE && parameters.any(|parameter| parameter == "dryRun=All")
}

/// Refuses a write while the gate is shut, and abandons it when the leader's term ends.
pub(super) fn gate_writes(inner: Stack<Bytes>, gate: Arc<Gate>) -> Stack<Bytes> {
    around(inner, move |inner, request| {
        let gate = gate.clone();
        async move {
            if request.method() == Method::GET || is_dry_run(&request) && gate.is_read_only() {
                return inner.oneshot(request).await;
            }
            let reason = match request.extensions().get() {
                Some(super::request::EvenIfBlind(true)) => gate.reason_besides_blindness(),
                _ => gate.reason(),
            };
            if let Some(reason) = reason {
                return Err(ApiError::unanswered(format_args!("not sent: {reason}")));
            }
            tokio::select! {
                biased;
                () = gate.term_ended() => Err(ApiError::unanswered("the leader's term ended")),
                reply = inner.oneshot(request) => reply,
            }
        }
    })
}

pub(super) fn throttle(inner: Stack<Bytes>, throttle: Arc<Throttle>) -> Stack<Bytes> {
    around(inner, move |inner, request| {
        let throttle = throttle.clone();
        async move {
            let pass = throttle.pass().await;
            // A kind whose cache cannot start refuses every list, and must slow no other kind.
            let backs_off_alone = verb_of(&request) == "list"
                || request.extensions().get::<BacksOffAlone>().is_some();
            let reply = inner.oneshot(request).await;
            match &reply {
                Err(_) if backs_off_alone => drop(pass),
                Err(error)
                    if error.code == 429 || error.code == 503 && error.retry_after().is_some() =>
                {
                    pass.pushed_back(error.retry_after())
                }
                _ => pass.answered(),
            }
            reply
        }
    })
}
