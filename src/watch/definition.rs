//! The CRD of a kind: whether it is gone, and when it comes, so that nobody has to keep asking.

use std::time::Duration;

use futures::TryStreamExt;
use http_body_util::BodyExt;

use super::timeout::{OVERRUN, ran_to_timeout};
use crate::{
    client::{Api, ApiError, Call, Collection, back_off},
    clock,
    model::{Kind, observed::Metadata},
};

fn of(kind: &Kind) -> Collection {
    Collection {
        name: Some(format!("{}.{}", kind.plural, kind.name.group()).into()),
        metadata_only: true,
        ..Collection::all(Kind::new(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            "customresourcedefinitions",
            false,
        ))
    }
}

/// The proof is a list that succeeds and is empty. A 404 is none: a proxy or a server that is
/// starting gives one too.
pub(super) async fn is_absent(api: &Api, kind: &Kind) -> Result<bool, ApiError> {
    let mut absent = true;
    api.list(&of(kind), |_| absent = false).await?;
    Ok(absent)
}

/// Deleting a CRD deletes every object of its kind, and nothing on those objects says why.
pub async fn is_being_deleted(api: &Api, kind: &Kind) -> bool {
    let mut is_going = false;
    for failures in 1.. {
        let note = |found: &str| {
            is_going = Metadata::of(found).is_ok_and(|found| found.deletion_timestamp.is_some())
        };
        match api.list(&of(kind), note).await {
            Ok(_) => break,
            Err(error) if error.is_transient() => {
                tokio::time::sleep(back_off(failures, Duration::from_secs(10))).await
            }
            Err(error) => {
                tracing::warn!(kind = %kind.name, cause = %error, "cannot tell whether the CRD is being deleted");
                break;
            }
        }
    }
    is_going
}

/// Returns when `kind` is worth asking for again: its CRD is there, or the watch on that has broken.
pub(super) async fn appears(api: &Api, kind: &Kind, timeout: Duration) -> Result<(), ApiError> {
    let definition = of(kind);
    loop {
        let asked_at = clock::now();
        // Version 0 starts with what the server's cache has, so no list is needed. With no version
        // the server waits for its cache to catch up, which an older etcd never tells it.
        let call = Call::watch(&definition, "0", timeout);
        let first_event = async {
            let mut events = api.stream(call).await?.into_data_stream();
            events.try_next().await.map_err(ApiError::unanswered)
        };
        let Ok(event) = tokio::time::timeout(timeout + OVERRUN, first_event).await else {
            return Ok(());
        };
        if event?.is_some() || !ran_to_timeout(asked_at, timeout) {
            return Ok(());
        }
    }
}
